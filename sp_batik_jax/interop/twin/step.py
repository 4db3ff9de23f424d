"""One training step: D's update, G's update and the EMA."""

from collections.abc import Sequence
from types import SimpleNamespace

import torch
from jaxtyping import Float, Int
from ml_collections import ConfigDict
from torch import Tensor, nn
from torch.nn import functional as F

from sp_batik_jax import symmetry
from sp_batik_jax.interop.twin import build
from sp_batik_jax.interop.twin.draws import Draws, diffaug, draw_augmentation
from sp_batik_jax.interop.twin.layers import BatchNorm, Conv, Maps, widened
from sp_batik_jax.interop.twin.lpips import Lpips
from sp_batik_jax.interop.twin.networks import quarter_of, small_size

Scalar = Float[Tensor, ""]
Pair = tuple[Maps, Maps]  # full-size and small images


def moved(x: Maps, operation: symmetry.Operation) -> Maps:
    """A batch under a flip, turn or half shift."""
    if operation.transpose:
        x = x.transpose(2, 3)
    for axis, flip, shift in ((2, operation.flip_y, operation.shift_y), (3, operation.flip_x, operation.shift_x)):
        x = x.flip(axis) if flip else x
        x = x.roll(x.shape[axis] // 2, axis) if shift else x
    return x


def iterate(network: nn.Module) -> None:
    """One power iteration for every spectrally normalised kernel."""
    for layer in network.modules():
        if isinstance(layer, Conv):
            layer.iterate()


class Trainer(nn.Module):
    """Load weights and move it to its device, call `start` once, then `step`. No step waits for the device.

    With `as_released`, each batch has a pass of its own through D and VGG, and spectral norm iterates at every call.
    Otherwise batches share a pass, which changes no result, and it iterates once per set of weights.
    """

    steps: Tensor

    def __init__(self, config: ConfigDict, as_released: bool = False, bfloat16: bool = False) -> None:
        super().__init__()
        self.g, self.d = build.generator(config), build.discriminator(config)
        # Plain values, which torch.compile can read.
        self.training_fields, self.spe = (SimpleNamespace(**config[name].to_dict()) for name in ("train", "spe"))
        self.latent, self.reconstruction = config.model.latent, config.discriminator.reconstruction
        self.spe_sets = symmetry.parse_sets(config.spe.flips) if config.spe.weight else []
        if self.reconstruction == "lpips" or (self.spe_sets and self.spe.similarity == "lpips"):
            self.lpips = Lpips()
        self.as_released, self.mixed_precision = as_released, bfloat16
        self.register_buffer("steps", torch.zeros(1, dtype=torch.long))
        for layer in self.modules():
            if isinstance(layer, Conv):
                layer.iterates_per_call = as_released
            elif isinstance(layer, BatchNorm) and not as_released:
                layer.group = config.train.batch_size

    def start(self, **adam_options: bool) -> None:
        """Makes the optimisers and the EMA, from the weights as they now are."""
        fields = self.training_fields
        self.g_optimiser, self.d_optimiser = (
            torch.optim.Adam(net.parameters(), rate, (fields.beta1, fields.beta2), 1e-8, **adam_options)
            for net, rate in ((self.g, fields.learning_rate), (self.d, fields.learning_rate * fields.d_rate))
        )
        self.ema = [parameter.detach().clone() for parameter in self.g.parameters()]
        self.iterate_g()
        self.iterate_d()

    def iterate_g(self) -> None:
        """Once for each set of G's weights, unless the layers do so at every call."""
        if not self.as_released:
            iterate(self.g)

    def iterate_d(self) -> None:
        """The same for D."""
        if not self.as_released:
            iterate(self.d)

    def autocast(self) -> torch.autocast:
        """In bfloat16, if that was asked for."""
        # Cached casts would outlive a CUDA graph's capture.
        return torch.autocast(self.steps.device.type, torch.bfloat16, self.mixed_precision, cache_enabled=False)

    def draw(self) -> Draws:
        """Fresh draws from PyTorch's own generator."""
        count, device, sets = self.training_fields.batch_size, self.steps.device, max(1, len(self.spe_sets))
        real_margin, fake_margin = 0.8 + 0.2 * torch.rand(2, count, 2, 5, 5, device=device)
        return Draws(
            z=torch.randn(count, self.latent, device=device),
            noise={name: torch.randn(count, 1, n, n, device=device) for name, n in self.g.noise_sizes.items()},
            real=draw_augmentation(count, self.g.size, device),
            big=draw_augmentation(count, self.g.size, device),
            small=draw_augmentation(count, small_size(self.g.size), device),
            real_margin=real_margin,
            fake_margin=fake_margin,
            quarter=torch.randint(4, (1,), device=device),
            spe_set=self.steps % sets if self.spe.alternate == "steps" else torch.randint(sets, (1,), device=device),
        )

    def generate(self, drawn: Draws) -> tuple[Pair, Pair]:
        """G's images, raw and augmented."""
        with self.autocast():
            big, small = self.g(drawn.z, drawn.noise)
        policy = self.training_fields.diffaug
        return (big, small), (diffaug(big, drawn.big, policy), diffaug(small, drawn.small, policy))

    def augment_reals(self, reals: Maps, drawn: Draws) -> Pair:
        """At both sizes, from one augmentation."""
        big = diffaug(reals, drawn.real, self.training_fields.diffaug)
        return big, F.interpolate(big, small_size(self.g.size))

    def reconstruction_errors(self, decoded: Sequence[Tensor], whole: Maps, part: Maps) -> list[Tensor]:
        """For the big, small and part decoders, each image's error."""
        targets = (whole, whole, part)
        if self.reconstruction == "pixel":
            return [(widened(x) - target).square().mean((1, 2, 3)) for x, target in zip(decoded, targets, strict=True)]
        if self.as_released:
            return [self.lpips(x, target) for x, target in zip(decoded, targets, strict=True)]
        found = zip(*(x.chunk(3) for x in self.lpips.features(torch.cat(list(decoded)))), strict=True)
        wholes, parts = zip(*(x.chunk(2) for x in self.lpips.features(torch.cat([whole, part]))), strict=True)
        return [self.lpips.distance(*pair) for pair in zip(found, (wholes, wholes, parts), strict=True)]

    def d_losses(self, reals: Maps, fake: Pair, drawn: Draws) -> dict[str, Tensor]:
        """Each term by name, and their total as "d"."""
        real, count, losses = self.augment_reals(reals, drawn), len(reals), {}
        with self.autocast():
            if self.as_released:
                (real_logits, maps), (fake_logits, _) = self.d(*real), self.d(*fake)
            else:
                logits, maps = self.d(torch.cat([real[0], fake[0]]), torch.cat([real[1], fake[1]]))
                real_logits, fake_logits = logits.chunk(2)
            losses["hinge_real"] = F.relu(drawn.real_margin - real_logits).mean()
            losses["hinge_fake"] = F.relu(drawn.fake_margin + fake_logits).mean()
            if self.reconstruction != "none":
                decoded = self.d.reconstruct([x[:count] for x in maps], drawn.quarter)
                part = F.interpolate(quarter_of(real[0], drawn.quarter), real[1].shape[2:])
                big, small, part = (errors.sum() for errors in self.reconstruction_errors(decoded, real[1], part))
                losses |= {"reconstruction_big": big, "reconstruction_small": small, "reconstruction_part": part}
        return losses | {"d": torch.stack(list(losses.values())).sum()}

    def adversarial_loss(self, fake: Pair) -> Scalar:
        """−mean D(fake)."""
        with self.autocast():
            return -widened(self.d(*fake)[0]).mean()

    def similarity(self, x: Maps, other: Maps) -> Scalar:
        """SPE's Sim, averaged over the batch."""
        if self.spe.similarity == "lpips":
            with self.autocast():
                return self.lpips(x, other).mean()
        difference = widened(x) - other
        if self.spe.reduction == "norm":
            return torch.linalg.vector_norm(difference, 2 if self.spe.similarity == "l2" else 1, (1, 2, 3)).mean()
        errors = difference.square() if self.spe.similarity == "l2" else difference.abs()
        return errors.mean() if self.spe.reduction == "mean" else errors.sum() / len(x)

    def seen_by_spe(self, images: Pair) -> Sequence[Maps]:
        """Those of the two sizes that the config names."""
        return {"big": images[:1], "small": images[1:], "both": images}[self.spe.output]

    def spe_loss(self, raw: Pair, turn: Int[Tensor, "1"]) -> Scalar:
        """For the set of flips whose turn it is, before its weight."""
        by_set = [
            torch.stack([self.similarity(x, moved(x, op)) for x in self.seen_by_spe(raw) for op in each]).sum()
            / len(each)
            for each in self.spe_sets
        ]
        return torch.stack(by_set).gather(0, turn)[0]

    def shortfall(self, x: Maps, reals: Maps) -> Scalar:
        """The distance to the same tiles with enough contrast. Tiles and reals are paired in order of contrast."""
        with torch.no_grad():
            variance, mean = torch.var_mean(widened(x), (2, 3), correction=0, keepdim=True)
            contrasts, order = (variance.mean((1, 2, 3)) + 1e-12).sqrt().sort()
            wanted = self.spe.floor * (reals.var((2, 3), correction=0).mean(1) + 1e-12).sqrt().sort().values
            gains = torch.empty_like(contrasts).scatter(0, order, (wanted / contrasts).clamp(min=1))
            louder = x + (gains.view(-1, 1, 1, 1) - 1) * (x - mean)
        return 8 * self.similarity(x, louder)

    def floor_loss(self, raw: Pair, reals: Maps) -> Scalar:
        """The shortfall of each image that SPE sees, before SPE's weight."""
        real = reals, F.interpolate(reals, small_size(self.g.size))
        return torch.stack([*map(self.shortfall, self.seen_by_spe(raw), self.seen_by_spe(real))]).sum()

    @torch.no_grad()
    def update_ema(self) -> None:
        """Moves the average towards G's weights."""
        parameters, decay = list[Tensor](self.g.parameters()), self.training_fields.ema_decay
        if self.training_fields.ema_warmup:
            steps = self.steps.to(parameters[0].dtype)
            torch._foreach_lerp_(
                self.ema, parameters, [1 - ((1 + steps) / (10 + steps)).clamp(max=decay)] * len(parameters)
            )
        else:
            torch._foreach_lerp_(self.ema, parameters, 1 - decay)

    def step(self, reals: Maps, drawn: Draws) -> dict[str, Tensor]:
        """Returns the losses, and leaves each parameter's gradient in its `grad`."""
        self.zero_grad()
        raw, fake = self.generate(drawn)
        losses = self.d_losses(reals, (fake[0].detach(), fake[1].detach()), drawn)
        losses["d"].backward()
        self.d_optimiser.step()
        self.iterate_d()

        self.d.requires_grad_(False)
        losses["adversarial"] = total = self.adversarial_loss(fake)
        if self.spe_sets:
            losses["spe"] = self.spe_loss(raw, drawn.spe_set)
            total = total + self.spe.weight * losses["spe"]
        if self.spe_sets and self.spe.floor:
            losses["floor"] = self.floor_loss(raw, reals)
            total = total + self.spe.weight * losses["floor"]
        losses["g"] = total
        total.backward()
        self.d.requires_grad_(True)
        self.g_optimiser.step()
        self.iterate_g()

        self.update_ema()
        self.steps += 1
        return {name: loss.detach() for name, loss in losses.items()}
