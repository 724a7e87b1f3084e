"""PyTorch workloads of many kinds, on made-up data. `kind` chooses one."""

import copy

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

TOKENS = 50


def classify(model, batch):
    return functional.cross_entropy(model(batch["images"]), batch["labels"])


def continue_text(model, batch):
    return functional.cross_entropy(model(batch["ids"][:, :-1]).transpose(1, 2), batch["ids"][:, 1:])


def continue_text_by_itself(model, batch):
    return model(input_ids=batch["ids"], labels=batch["ids"]).loss


def cnn():
    layers = nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(4 * 14 * 14, 5))


class TiedLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.embed = nn.Linear(12, TOKENS), nn.Embedding(TOKENS, 12)
        self.lstm = nn.LSTM(12, 12, 2, batch_first=True, dropout=0.2)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        return self.head(self.lstm(self.embed(ids))[0])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.utils.parametrizations.spectral_norm(nn.Conv2d(3, 8, 4, 2, 1))
        self.up, self.norm, self.out = (
            nn.ConvTranspose2d(8, 4, 4, 2, 1),
            nn.GroupNorm(2, 4),
            nn.Conv2d(7, 3, 1),
        )

    def forward(self, x):
        h = checkpoint(lambda h: self.norm(self.up(h)), self.down(x).relu(), use_reentrant=False)
        return self.out(torch.cat([h, x], 1))


def denoise(model, batch):
    noise = torch.randn_like(batch["images"])
    return functional.mse_loss(model(batch["images"] + noise), noise)


def pinn():
    return nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))


def solve(model, batch):
    x = batch["images"][:, 0, 0, :1].clone().requires_grad_()
    slope = torch.autograd.grad(model(x).sum(), x, create_graph=True)[0]
    return (slope - x.cos()).square()


def vae():
    return nn.ModuleDict({"encoder": nn.Linear(768, 8), "decoder": nn.Linear(4, 768)})


def bound_likelihood(model, batch):
    x = batch["images"].flatten(1)
    mean, log_scale = model["encoder"](x).chunk(2, 1)
    posterior = torch.distributions.Normal(mean, log_scale.exp())
    divergence = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0.0, 1.0))
    return (model["decoder"](posterior.rsample()) - x).square().mean(1) + divergence.mean(1)


class WithTeacher(nn.Module):
    """Its frozen teacher is a moving average, which the loss updates."""

    def __init__(self):
        super().__init__()
        self.student = nn.Sequential(nn.Flatten(), nn.Linear(768, 5))
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)


def distil(model, batch):
    x = batch["images"]
    if model.training:
        for slow, quick in zip(model.teacher.parameters(), model.student.parameters(), strict=True):
            slow.data.lerp_(quick.data, 0.1)
    return classify(model.student, batch) + functional.mse_loss(model.student(x), model.teacher(x))


class LayerDrop(nn.Module):
    """Each step skips one of its layers."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(768, 5) for _ in range(3))

    def forward(self, x):
        skipped = torch.randint(3, ())
        return sum(layer(x.flatten(1)) for number, layer in enumerate(self.layers) if number != skipped)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.embed = nn.Linear(16, TOKENS), nn.Embedding(TOKENS, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.unused = nn.Linear(3, 3)

    def forward(self, ids):
        return self.head(self.layer(self.embed(ids), nn.Transformer.generate_square_subsequent_mask(7)))


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    ends = {"bos_token_id": 0, "eos_token_id": 0}
    return GPT2LMHeadModel(
        GPT2Config(vocab_size=TOKENS, n_positions=8, n_embd=16, n_layer=1, n_head=2, **ends)
    )


def timm_resnet():
    import timm

    return timm.create_model("test_resnet", num_classes=5, drop_path_rate=0.1)


def peft_lora():
    from peft import LoraConfig, get_peft_model
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    with torch.random.fork_rng():  # as if it were read from a file
        torch.manual_seed(0)
        base = LlamaForCausalLM(LlamaConfig(vocab_size=TOKENS, initializer_range=0.3, **sizes))
    return get_peft_model(base, LoraConfig(r=2, lora_dropout=0.1, target_modules=["q_proj", "down_proj"]))


KINDS = {
    "cnn": (cnn, classify),
    "lstm": (TiedLstm, continue_text),
    "unet": (UNet, denoise),
    "pinn": (pinn, solve),
    "vae": (vae, bound_likelihood),
    "teacher": (WithTeacher, distil),
    "encoder": (Encoder, continue_text),
    "gpt2": (gpt2, continue_text_by_itself),
    "timm": (timm_resnet, classify),
    "peft": (peft_lora, continue_text_by_itself),
    "layer_drop": (LayerDrop, classify),
}


def model(kind="cnn"):
    return KINDS[kind][0]()


def data():
    def split(count):
        images, ids = torch.randn(count, 3, 16, 16), torch.randint(TOKENS // 5, (count, 8))
        return {"images": images, "labels": images[:, 0, 0, :5].argmax(1), "ids": ids}

    return {"train": split(96), "val": split(40), "test": split(40)}


def loss(model, batch, kind="cnn"):
    return KINDS[kind][1](model, batch)
