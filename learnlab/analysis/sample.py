"""Text that a language model writes, a token at a time, from the last `context` tokens."""

import unicodedata
from typing import Annotated, Any, ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pydantic
from jax import Array

from learnlab.analysis.interface import Analysis, Findings
from learnlab.analysis.streaming import bound
from learnlab.analysis.subject import Subject
from learnlab.data.tokens.tokenizers import Tokenizer
from learnlab.errors import Refusal
from learnlab.interfaces import Need, Unused
from learnlab.interfaces.needs import TEXT
from learnlab.settings import Count, NonNegative, Seed
from learnlab.workloads.predictor import Predictor


class Sample(Analysis):
    requires: ClassVar[tuple[Need, ...]] = (TEXT,)
    reads_data = False
    unused_settings = (
        Unused(
            ("analysis.seed", "analysis.top_k"),
            "at a temperature of 0 the likeliest token is always taken",
            lambda self, subject: not self.temperature,
        ),
    )

    prompt: str
    tokens: Annotated[int, pydantic.Field(gt=0, le=10**6)]
    samples: Annotated[int, pydantic.Field(gt=0, le=10**4)]
    temperature: NonNegative
    top_k: Count | None
    seed: Seed

    def __call__(self, subject: Subject) -> Findings:
        tokenizer, context = subject.run.encoding, subject.schema.shape[0]
        if not isinstance(tokenizer, Tokenizer):
            raise Refusal("analysis=sample needs a tokenizer, and this run's dataset gave only token ids.")
        prompt = self._encoded_prompt(tokenizer)

        def scores_at(predictor: Predictor, window: Array, place: Array) -> Array:
            return predictor(window[None])[0, place].astype(jnp.float32)

        following, rng, texts = bound(scores_at, subject.predictor), np.random.RandomState(self.seed), []
        for _ in range(self.samples):
            ids = list(prompt)
            for _ in range(self.tokens):
                seen = ids[-context:]
                window = np.array(seen + [0] * (context - len(seen)), np.int32)
                ids.append(self._draw(np.asarray(following(window, len(seen) - 1), np.float64), rng))
            texts.append(tokenizer.decode(ids if self.prompt else ids[len(prompt) :]))
        summary = {"samples": self.samples, "tokens": self.tokens, "texts": texts}
        return Findings(summary, pd.DataFrame({"text": texts}), {})

    def _encoded_prompt(self, tokenizer: Tokenizer) -> list[Any]:
        """An empty one stands for the start of a document, or of a line."""
        if not self.prompt and tokenizer.end_of_document is not None:
            return [tokenizer.end_of_document]
        start = "\n" if "\n" in (tokenizer.alphabet or "\n") else tokenizer.decode([0])
        ids = tokenizer(unicodedata.normalize("NFC", self.prompt) or start).tolist()
        if not ids:
            raise Refusal("The model's tokenizer makes no token of this prompt. Give analysis.prompt a word.")
        return ids

    def _draw(self, scores: np.ndarray, rng: np.random.RandomState) -> int:
        if np.isnan(scores).any():
            raise Refusal("The model's logits are not finite, so it cannot write.")
        if not self.temperature:
            return int(scores.argmax())
        likeliest = np.argsort(-scores, kind="stable")[: self.top_k]
        return int(
            likeliest[np.argmax(scores[likeliest] / self.temperature + rng.gumbel(size=len(likeliest)))]
        )
