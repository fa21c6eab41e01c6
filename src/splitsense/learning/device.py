"""A device: it holds one sensor's samples and its encoder, and does nothing but answer messages."""

import math

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from splitsense.data.samples import Form
from splitsense.data.store import Store
from splitsense.errors import InputError
from splitsense.learning import inputs
from splitsense.learning.checkpoints import Shelf, State, inherit, prefixed, write_state
from splitsense.learning.learner import Learner, seed_torch
from splitsense.learning.memo import Memo
from splitsense.models.assembly import Kind, build_encoder, build_network, output_shape
from splitsense.models.deciders import losses
from splitsense.models.sizes import Size, measure
from splitsense.models.timed import Summarised
from splitsense.protocol import messages as m
from splitsense.protocol.codecs import decode_finite, make_codecs
from splitsense.protocol.packing import pack
from splitsense.protocol.requests import Requests
from splitsense.seeds import generator
from splitsense.settings.parts import Parts
from splitsense.settings.schema import DeviceSettings

SCALING_VALUES = 4_000_000
"""How much of its training data a device looks at to find its scaling."""
COMPONENTS_FACTOR = 5
STEADY_BATCH = 16


def stored_form(trained: State) -> Form:
    return msgspec.convert(trained.facts["form"], Form)


def kind_of(form: Form, ordered: bool) -> Kind:
    if form.timing:
        return "recording" if form.timing.look_back_s is None else "window"
    return "ordered" if ordered else "values"


class Device:
    def __init__(
        self, store: Store, parts: Parts, accelerator: torch.device, shelf: Shelf, trained: State | None
    ) -> None:
        """`trained` holds the weights to predict with or to continue from."""
        self.name = store.device
        self._store = store
        self._parts = parts
        self._accelerator = accelerator
        self._shelf = shelf
        self._trained = trained
        self._awaiting: tuple[int, Tensor] | None = None
        """The step whose gradient has yet to arrive, and the codes that it belongs to."""

    def handle(self, payload: bytes) -> bytes | None:
        reply = self.answer(m.decode(payload))
        return None if reply is None else m.encode(reply)

    def answer(self, message: m.Message) -> m.Message | None:
        match message:
            case m.Setup():
                return self._set_up(message)
            case m.Request():
                return self._serve(message)
            case m.Gradient(step, payload):
                self._learn(step, payload)
            case m.Labels(payload):
                self._targets = torch.from_numpy(np.frombuffer(payload, "<f4").copy()).to(self._accelerator)
            case m.Weights(count, payload):
                self._adopt(torch.from_numpy(decode_finite(self._downlink, payload, (1, count))[0]))
            case m.Share():
                return self._weights(generator(self._settings.seed, "device", self.name, "share"), 0.0)
            case m.Checkpoint(step):
                self._shelf.put(step, State(self.learner.checkpoint(), {}))
                return m.Stored([step])
            case m.ListCheckpoints():
                return m.Stored(self._shelf.steps())
            case m.Restore(step):
                if step not in self._shelf.steps():
                    raise ValueError(f"there is no checkpoint {step}")
                self.learner.restore(self._shelf.get(step))
            case m.Finish():
                facts = {"form": msgspec.to_builtins(self._store.form), "ordered": self._ordered}
                write_state(
                    self._shelf.weights,
                    State(self.learner.weights() | prefixed("scaling.", self.scaling), facts),
                )
                return m.Stored([])
        return None

    def _set_up(self, setup: m.Setup) -> m.Ready:
        self._settings = settings = DeviceSettings.model_validate_json(setup.settings)
        self._uplink, self._downlink = make_codecs(settings, self._parts)
        self._positions = self._store.positions(m.unpack_roster(setup.roster))
        self.requests = Requests(len(self._positions), setup.training, settings.seed)
        self._training = np.flatnonzero(self._positions[: setup.training] >= 0)
        samples = self._find_scaling()

        *sides, channels = self._store.form.shape
        shape = (channels, *sides)
        # Devices that average their weights must start from the same ones.
        shared = settings.training.averages
        seed_torch(self._accelerator, settings.seed, *(["shared"] if shared else ["device", self.name]))
        if settings.training.scheme == "average":
            network = build_network(settings.model, self._parts, shape, setup.outputs)
        else:
            kind = kind_of(self._store.form, self._ordered)
            network = build_encoder(settings, self._parts, shape, kind, f"encoder of '{self.name}'")
        code_shape = output_shape(f"encoder of '{self.name}'", network, torch.zeros(2, *shape))
        size = measure(network, torch.zeros(1, *shape)) if setup.training else Size()
        if self._trained:
            inherit(network, self._trained.under("network."))
        self._norms = [
            layer for layer in network.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)
        ]
        self.learner = Learner(network, settings.training, self._accelerator)
        self._memo, self._layers = None, network
        if isinstance(network, Summarised):
            if samples is not None:
                zero = float((-self.scaling["mean"] / self.scaling["deviation"]).flatten()[0])
                network.summary.fit(
                    inputs.scale(samples, self.scaling), zero if self._store.form.depth else None
                )
            self._layers = network.rest
            self._memo = Memo(lambda rows: network.summary(self._scaled(rows)), self._positions >= 0, shape)
            shape = output_shape("summary", network.summary, torch.zeros(2, *shape, device=self._accelerator))
        return m.Ready(pack((self._positions >= 0).astype(np.uint8), 1), shape, code_shape, *size)

    def _find_scaling(self) -> inputs.Array | None:
        """Returns the samples that it was found from, unless it is a trained model's."""
        samples, form = None, self._store.form
        if self._trained:
            self._ordered, scaling = bool(self._trained.facts["ordered"]), self._trained.under("scaling.")
        elif not len(self._training):
            raise InputError(f"The device '{self.name}' has none of the training samples.")
        else:
            rng = generator(self._settings.seed, "device", self.name, "scaling")
            values = SCALING_VALUES * (
                COMPONENTS_FACTOR if self._settings.model.encoder == "components" else 1
            )
            count = max(128 if form.timing else 16, values // math.prod(form.shape))
            samples = self._store.take(self._positions[rng.permutation(self._training)[:count]])
            self._ordered = bool(form.picture or form.timing) or inputs.is_ordered(samples, rng)
            scaling = (
                inputs.fit_timed_scaling(samples)
                if form.timing
                else inputs.fit_scaling(samples, self._ordered)
            )
        self.scaling = {key: tensor.to(self._accelerator) for key, tensor in scaling.items()}
        return samples

    def _serve(self, request: m.Request) -> m.Message:
        rows = self.requests.rows(request)
        if not len(rows := rows[self._positions[rows] >= 0]):
            raise ValueError("the device has none of the samples asked for")
        self._awaiting = None
        rng = generator(self._settings.seed, "device", self.name, request.step)
        if request.step is None:
            with torch.no_grad():
                self.learner.mode(training=False)
                codes = self._layers(self._inputs(rows))
        else:
            codes = self._forward(request, request.step, rows, rng)
            if self._settings.training.scheme == "average":
                return self._step_alone(request.step, codes, rows, rng)
            self._awaiting = (request.step, codes) if codes.requires_grad else None
        values = codes.detach().reshape(len(rows), -1).cpu().numpy()
        return m.Codes(self._uplink.encode(values, rng)) if np.isfinite(values).all() else m.Diverged()

    @torch.no_grad()
    def encode(self, samples: inputs.Array) -> bytes:
        """New samples, as its store would give them."""
        batch, network = inputs.scale(samples, self.scaling), self.learner.mode(training=False)
        codes = network(batch if isinstance(network, Summarised) else batch.nan_to_num_())
        return self._uplink.encode(codes.flatten(1).cpu().numpy(), np.random.default_rng(0))

    def code_bits(self, values: int) -> int:
        """What one sample of so many values takes."""
        return 8 * len(
            self._uplink.encode(np.linspace(-1, 1, values, dtype=np.float32)[None], np.random.default_rng(0))
        )

    def _inputs(self, rows: m.Rows) -> Tensor:
        if self._memo:
            return self._memo.take(rows)
        return self._scaled(rows).nan_to_num_() if self._store.form.timing else self._scaled(rows)

    def _scaled(self, rows: m.Rows) -> Tensor:
        return inputs.scale(self._store.take(self._positions[rows]), self.scaling)

    def _forward(self, request: m.Request, step: int, rows: m.Rows, rng: np.random.Generator) -> Tensor:
        count = len(rows)
        seed_torch(self._accelerator, self._settings.seed, "device", self.name, step)
        if self._norms and count < (steady := max(2, min(request.count, STEADY_BATCH))):
            # Batch statistics of a few samples are noise. The device fills up with others, which it keeps.
            rows = np.concatenate([rows, rng.choice(self._training, steady - count)])
        self.learner.mode(training=True)
        training = self._settings.training
        if training.settle and training.steps and step >= (1 - training.settle) * training.steps:
            for layer in self._norms:
                layer.eval()
        codes: Tensor = self._layers(self._inputs(rows))
        return codes if len(rows) == count else codes[:count]

    def _learn(self, step: int, payload: bytes) -> None:
        if self._awaiting and self._awaiting[0] == step:
            (_, codes), self._awaiting = self._awaiting, None
            gradient = decode_finite(self._downlink, payload, (len(codes), codes[0].numel()))
            self.learner.learn(step, codes, torch.as_tensor(gradient).to(codes).reshape(codes.shape))

    def _step_alone(self, step: int, outputs: Tensor, rows: m.Rows, rng: np.random.Generator) -> m.Message:
        loss = losses(outputs, self._targets[rows], self._settings.training.label_smoothing).mean()
        self.learner.learn(step, loss)
        return self._weights(rng, loss.item())

    def _weights(self, rng: np.random.Generator, loss: float) -> m.Message:
        weights = torch.cat([tensor.reshape(-1) for tensor in self._shared()]).cpu().numpy()
        if not np.isfinite(weights).all():
            return m.Diverged()
        return m.Weights(len(weights), self._uplink.encode(weights[None], rng), loss)

    def _adopt(self, average: Tensor) -> None:
        shared = self._shared()
        if len(average) != sum(tensor.numel() for tensor in shared):
            raise ValueError("the weights do not fit the network")
        for tensor, values in zip(
            shared, torch.split(average, [tensor.numel() for tensor in shared]), strict=True
        ):
            tensor.copy_(values.view(tensor.shape))

    def _shared(self) -> list[Tensor]:
        return [tensor for tensor in self.learner.module.state_dict().values() if tensor.is_floating_point()]
