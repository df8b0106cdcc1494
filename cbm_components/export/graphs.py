"""The network alone, as TorchScript and as ONNX. Each writer returns its file, loaded again, as a function."""

import io
import warnings
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

Graph = Callable[[Tensor], Tensor]


def write_torchscript(path: Path, network: nn.Module, images: Tensor, notes: Mapping[str, str]) -> Graph:
    """Script the network, with `notes` as extra files, where `monai.data.load_net_with_metadata` finds them."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch has deprecated the format
        torch.jit.save(torch.jit.script(network), saved := io.BytesIO(), dict(notes))
        with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as copy:
            for entry in source.infolist():
                if not entry.filename.endswith(".debug_pkl"):  # these name each source file by its local path
                    copy.writestr(entry, source.read(entry))
        return torch.jit.load(path)


def write_onnx(path: Path, network: nn.Module, images: Tensor, notes: Mapping[str, str]) -> Graph:
    """Export the network for any batch size, with `notes` as metadata. `images` needs at least two examples."""
    import onnxruntime
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    batch = {0: torch.export.Dim("batch")}
    program = torch.onnx.export(
        network, (images,), input_names=["image"], output_names=["pred"], dynamic_shapes=(batch,), verbose=False
    )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # each node holds a stack trace, with local paths
    program.model.metadata_props.update(notes)
    program.save(path, external_data=False)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda batch: torch.from_numpy(session.run(None, {"image": batch.numpy()})[0])
