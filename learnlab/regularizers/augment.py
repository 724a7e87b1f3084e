"""Random changes of an image's geometry and light, drawn afresh for each example at each step.

Flip, rotation, crop and shift make one affine map, so an image is interpolated once (bilinearly, with 0
outside it). Shifts are by whole pixels and blur nothing. With every strength at 0 this is the identity.
"""

from typing import Annotated, Self

import jax
import jax.numpy as jnp
import pydantic
from jax import Array
from jax.scipy.ndimage import map_coordinates

from learnlab.attacks.threat import is_boxed
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Probe, Regularizer, Schema
from learnlab.interfaces.needs import IMAGES, REAL_INPUTS
from learnlab.settings import Fraction, NonNegative

Share = Annotated[float, pydantic.Field(ge=0, le=1)]


class Augment(Regularizer):
    stage = 10
    requires = (IMAGES, REAL_INPUTS)

    shift: NonNegative = 0.0
    crop: Fraction = 0.0
    flip: Share = 0.0
    rotation: Annotated[float, pydantic.Field(ge=0, le=180)] = 0.0
    brightness: Share = 0.0
    contrast: Share = 0.0

    def prepare(self, schema: Schema | None) -> Self:
        super().prepare(schema)
        if schema and self.shift >= max(schema.shape[:2]):
            raise Refusal(
                f"A shift of {self.shift:g} pixels can move all of a {schema.shape[0]}x{schema.shape[1]} "
                "image out of view. Lower regularizer.augment.shift."
            )
        return self

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        draws = jax.random.uniform(key, (len(batch.x), 9), batch.x.dtype, -1, 1)
        x = jax.vmap(self._light)(jax.vmap(self._move)(batch.x, draws[:, :7]), draws[:, 7:])
        return batch._replace(x=jnp.clip(x, 0, 1) if is_boxed(model.schema) else x)

    def _move(self, image: Array, draws: Array) -> Array:
        """Read each pixel from where the map says that it comes from. `draws` are uniform on [-1, 1)."""
        half = (jnp.array(image.shape[:2], image.dtype) - 1) / 2
        down = jnp.arange(image.shape[0])[:, None] - half[0]
        across = jnp.arange(image.shape[1])[None, :] - half[1]
        across = jnp.where((draws[0] + 1) / 2 < self.flip, -across, across)
        angle = jnp.deg2rad(self.rotation) * draws[1]
        cut = self.crop * jnp.abs(draws[2])
        # The half pixel gives the largest shifts the same chance as the others.
        centre = half + cut * half * draws[3:5] + jnp.round((self.shift + 0.5) * draws[5:7])
        cos, sin = (1 - cut) * jnp.cos(angle), (1 - cut) * jnp.sin(angle)
        source = [centre[0] + cos * down - sin * across, centre[1] + sin * down + cos * across]
        return jax.vmap(lambda plane: map_coordinates(plane, source, order=1), 2, 2)(image)

    def _light(self, image: Array, draws: Array) -> Array:
        return image + self.brightness * draws[0] + self.contrast * draws[1] * (image - image.mean())
