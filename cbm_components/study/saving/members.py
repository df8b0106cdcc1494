"""An arm's fold models as the members of one network, and what each said of the patients whom it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cbm_components.bundle.metadata import PREDICTIONS
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.leakage import LeakageRecord
from cbm_components.data.partition import Partition
from cbm_components.model.weights import read_tensors
from cbm_components.study.design import Arm
from cbm_components.study.jobs import Job
from cbm_components.study.scorer import STORED_PRECISION, StudyScorer, read_probabilities
from cbm_components.training.predictions import Predictions


@dataclass(frozen=True)
class Member:
    """One finished run.

    Attributes:
        concepts: Those of its network, of which a black box has none.
        tensors: Its state dict, with no backbone if the run kept only its heads.
        is_turned: For each concept, whether `tensors` now give its opposite.
    """

    job: Job
    partition: Partition
    concepts: Sequence[str]
    tensors: dict[str, Tensor]
    is_turned: Tensor

    @property
    def is_annotated(self) -> Tensor:
        """For each concept, whether it saw any label."""
        return self.partition.train.labels[:, : len(self.concepts)].isfinite().any(dim=0)

    def probabilities(self, lesions: LesionDataset) -> Tensor:
        """Those of validation or test `lesions`, as its run wrote them down, but with the concepts as they are now."""
        names = [case.case_id for case in lesions.cases]
        stored = torch.from_numpy(read_probabilities(self.job.folder / PREDICTIONS, names, self.concepts))
        stored[:, :-1] = torch.where(self.is_turned, 1 - stored[:, :-1], stored[:, :-1])
        return stored

    def turn(self, which: Tensor) -> None:
        """Make these concepts their opposites. The diagnosis head follows, so the malignancy stays as it is."""
        self.tensors["diagnosis_head.bias"] += self.tensors["diagnosis_head.weight"][0, which].sum()
        self.tensors["diagnosis_head.weight"][0, which] *= -1
        for key in ("concept_head.weight", "concept_head.bias", "initial_weight"):
            self.tensors[key][which] *= -1
        self.is_turned.logical_xor_(which)


def members_of(scorer: StudyScorer, arm: Arm) -> list[Member]:
    """The folds that have finished."""
    concepts, members = [] if arm.method == "blackbox" else scorer.concepts, []
    for job in scorer.ensemble(arm).jobs:
        partition = scorer.partitions(job.options["annotation_fraction"])[job.options["fold"]]
        members.append(Member(job, partition, concepts, read_tensors(job.weights), torch.zeros(len(concepts)).bool()))
    return members


def align(members: Sequence[Member]) -> None:
    """A standard CBM that saw no label of a concept gives it either sign, and two signs would cancel in the mean.

    Such a member takes the sign of those that saw a label, or else of the first.
    """
    weights = torch.cat([member.tensors["diagnosis_head.weight"] for member in members])
    is_annotated = torch.stack([member.is_annotated for member in members])
    agreed = torch.where(is_annotated.any(dim=0), (weights * is_annotated).sum(dim=0), weights[0])
    for member, differs in zip(members, (weights * agreed < 0) & ~is_annotated, strict=True):
        member.turn(differs)


def out_of_fold(members: Sequence[Member], cohort: LesionDataset) -> Predictions:
    """Each lesion as seen by the member that it validated, or by several if a starting model gave them one fold."""
    lesions = cohort.of_patients({name for member in members for name in member.partition.validation.patients})
    return pooled_as_stored(members, [member.partition.validation for member in members], lesions.diagnosed())


def pooled_as_stored(members: Sequence[Member], parts: Sequence[LesionDataset], lesions: LesionDataset) -> Predictions:
    """The mean of what each member's run wrote down for its own part of the `lesions`, before any calibration."""
    row_of = {case.case_id: row for row, case in enumerate(lesions.cases)}
    values = torch.full((len(members), len(lesions), len(members[0].concepts) + 1), torch.nan, dtype=torch.float64)
    for member, part, own in zip(members, parts, values, strict=True):
        found, tensors = member.probabilities(part), member.tensors
        found[:, -1] = (found[:, -1].logit(STORED_PRECISION) - tensors["logit_shift"]) / tensors["logit_scale"]
        own[[row_of[case.case_id] for case in part.cases]] = found
    logits = values.nanmean(dim=0)
    logits[:, :-1] = logits[:, :-1].logit(STORED_PRECISION)
    return Predictions(lesions, members[0].concepts, logits, features=torch.empty(len(lesions), 0))


def joint_record(members: Sequence[Member]) -> LeakageRecord:
    """A lesion that trained any member has trained their ensemble."""
    records = [member.partition.record for member in members]
    used = frozenset.union(*(record.used for record in records))
    return LeakageRecord(used, frozenset.intersection(*(record.untrained for record in records)))
