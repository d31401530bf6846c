"""ONNX Runtime sessions that take and return torch tensors."""

from collections.abc import Mapping

import onnxruntime
import torch
from onnx import ModelProto, TensorProto, ValueInfoProto, helper
from onnx.external_data_helper import uses_external_data
from torch import Tensor

from monitor.domain.errors import ModelError
from monitor.models.backends.exported.graph import Inputs
from monitor.models.factories import explained

_CUDA = "CUDAExecutionProvider"
_FATAL = 4  # other failures are raised too, and would be printed as well


class Session:
    def __init__(
        self, model: ModelProto, tensors: Mapping[str, bytes], device: str, pooled: bool = True
    ) -> None:
        """A `pooled` session keeps its working memory between runs. Raises `ModelError`."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL
        options.enable_cpu_mem_arena = pooled
        options.intra_op_num_threads = torch.get_num_threads()
        # Threads that spin after a run would take cores from torch, and from the next session.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(pooled)))
        large = [each for each in model.graph.initializer if uses_external_data(each)]
        if names := [tensor.external_data[0].value for tensor in large]:
            data = [tensors[name] for name in names]
            options.add_external_initializers_from_files_in_memory(names, data, [*map(len, data)])
        providers = _providers(torch.device(device))
        with explained("ONNX Runtime cannot load it"):
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, providers, enable_fallback=False
            )
        if device != "cpu" and _CUDA not in self._session.get_providers():
            raise ModelError(f"compute.device {device} is not usable: CUDA or cuDNN did not load")
        self.inputs: list[str] = [each.name for each in self._session.get_inputs()]
        self.outputs: list[str] = [each.name for each in self._session.get_outputs()]

    def run(self, inputs: Inputs) -> dict[str, Tensor]:
        """Inputs that this graph does not take are left out."""
        arrays = {name: inputs[name].detach().cpu().contiguous().numpy() for name in self.inputs}
        results = self._session.run(None, arrays)
        return dict(zip(self.outputs, map(torch.from_numpy, results), strict=True))

    def described_outputs(self) -> list[ValueInfoProto]:
        """ONNX Runtime also knows the types that its own operators give, which onnx does not."""
        described = []
        for each in self._session.get_outputs():
            if not each.type.startswith("tensor("):
                raise ModelError(f"it cannot be cut at its layers: {each.name} is a {each.type}")
            kind = TensorProto.DataType.Value(each.type.removeprefix("tensor(")[:-1].upper())
            described.append(helper.make_tensor_value_info(each.name, kind, each.shape or None))
        return described


def _providers(device: torch.device) -> list[object]:
    if device.type == "cpu":
        return ["CPUExecutionProvider"]
    if _CUDA not in onnxruntime.get_available_providers():
        fix = "install onnxruntime-gpu in place of onnxruntime"
        raise ModelError(f"compute.device {device} needs ONNX Runtime's CUDA provider; {fix}")
    # TF32 keeps 10 bits of each product, which a baseline from another device takes for a shift.
    return [(_CUDA, {"device_id": device.index or 0, "use_tf32": 0}), "CPUExecutionProvider"]
