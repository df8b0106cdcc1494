"""The network alone as TorchScript and ONNX, and what checks them. A writer returns its file, loaded again."""

import io
import itertools
import warnings
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from cbm_components.data.manifest import BadRow, ManifestRows, summarize
from cbm_components.data.modalities import Modality
from cbm_components.data.reading import LesionReader, read_rows
from cbm_components.data.task.definition import Task
from cbm_components.errors import refuse_all

Graph = Callable[[Tensor], Tensor]

TOLERANCE = 1e-4
MOST_LESIONS = 64
_BATCH_SIZES = (1, 3, 8)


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


def generated_crops(preprocessing: Modality, count: int = 4) -> Tensor:
    """Seeded clouds, from fine to coarse, that span the input's range."""
    shape, random = (preprocessing.channels, *preprocessing.shape), np.random.default_rng(0)
    spatial = tuple(range(1, len(shape)))
    clouds = [gaussian_filter(random.random(shape, np.float32), 2**index, axes=spatial) for index in range(count)]
    return torch.from_numpy(np.stack([(cloud - cloud.min()) / np.ptp(cloud) for cloud in clouds]))


def real_crops(manifest: Path, preprocessing: Modality, task: Task) -> Tensor:
    """The crops of a manifest's first lesions."""
    rows = itertools.islice(ManifestRows(manifest, task=task), MOST_LESIONS)
    results = list(read_rows(LesionReader(preprocessing).crop, rows))
    refuse_all(manifest, summarize(results))
    return torch.from_numpy(np.stack([result.pixels for result in results if not isinstance(result, BadRow)]))


@torch.no_grad()
def probabilities(graph: Graph, images: Tensor) -> Tensor:
    """From batches of several sizes, none of them the one that the network was exported with."""
    ends = itertools.takewhile(len(images).__gt__, itertools.accumulate(itertools.cycle(_BATCH_SIZES)))
    return torch.cat([graph(batch) for batch in images.tensor_split(list(ends))]).sigmoid()
