"""An explanation as a DICOM structured report, after template TID 1500."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import highdicom
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from cbm_components import __version__
from cbm_components.bundle.model_info import RESEARCH_ONLY
from cbm_components.data.images import naming
from cbm_components.data.modalities.base import Region
from cbm_components.data.task.definition import TASK
from cbm_components.data.terms import Term
from cbm_components.errors import InputError
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.questions import NONE_OF_THESE
from cbm_components.files import digest, write_bytes

_PRODUCT = "cbm-components"
_OWN_SCHEME = "99CBM"
_SERIES_NUMBER = 900
# Not DICOM's Probability of Cancer: what the score means depends on the model's training labels.
_SCORE = Code("SCORE", _OWN_SCHEME, "Malignancy score")
_CONTRIBUTION = Code("CONTRIBUTION", _OWN_SCHEME, "Contribution to the log-odds of malignancy")
_BASELINE = Code("BASELINE", _OWN_SCHEME, "Log-odds of an average training lesion")
_GRADE = Code("GRADE", _OWN_SCHEME, "Grade before rounding, from 0 (lowest) to 1 (highest)")
_NONE = Code("NONE", _OWN_SCHEME, NONE_OF_THESE.capitalize())
_MEANING_BYTES = 64

_NEEDED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_MAY_BE_EMPTY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)


class _Source(NamedTuple):
    """One view of the lesion: where it lies, and a header with only the UIDs of its image."""

    region: Region
    uids: Dataset


def write_dicom_sr(path: Path, explanation: Explanation) -> None:
    content, sources = io.BytesIO(), []
    for view in explanation.views or [explanation]:
        with naming(view.lesion.image):
            sources.append(_source(view))
            if sources[-1].uids.StudyInstanceUID != sources[0].uids.StudyInstanceUID:
                raise InputError(
                    "is of another DICOM study than the lesion's first view, and a structured report belongs to one. "
                    "Write a report for each view alone, or use --report."
                )
    with naming(explanation.lesion.image), sources[0].region.frame.file.full_header() as header:
        _document(explanation, sources, header).save_as(content, enforce_file_format=True)
    write_bytes(path, content.getvalue())


def _source(view: Explanation) -> _Source:
    if view.held_crop is not None:
        raise InputError(
            "was given in memory, and a structured report must refer to DICOM files. Explain the lesion from their "
            "path, or use write_report."
        )
    seen = replace(view.lesion, center=view.lesion.looked_at or view.lesion.center)
    if not (region := view.model.preprocessing.dicom_region(view.open_image(), seen)):
        raise InputError("is not DICOM, and a structured report must refer to DICOM. Give that, or use --report.")
    with region.frame.file.full_header() as header:
        if missing := [keyword for keyword in _NEEDED if not header.get(keyword)]:
            raise InputError(
                f"has no {' or '.join(missing)}, which a structured report must refer to. Export it again with its "
                "UIDs kept or replaced, not removed."
            )
        # highdicom refuses a value such as the sex "U" and logs an odd name, so it gets none and they are copied after.
        uids = Dataset()
        for keyword in (*_NEEDED, *_MAY_BE_EMPTY):
            setattr(uids, keyword, header.get(keyword) if keyword in _NEEDED else None)
    return _Source(region, uids)


def _document(explanation: Explanation, sources: Sequence[_Source], header: Dataset) -> sr.ComprehensiveSR:
    lesion_uid = highdicom.UID()  # one for all views, which tells a reader of the report that they are one lesion
    observer = sr.DeviceObserverIdentifyingAttributes(uid=generate_uid(None, [_PRODUCT]), name=_PRODUCT)
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, observer)
        ),
        procedure_reported=attrgetter(explanation.model.preprocessing.procedure)(codes),
        imaging_measurements=[_measurement_group(explanation, *source, lesion_uid) for source in sources],
    )
    document = sr.ComprehensiveSR(
        evidence=[source.uids for source in sources],
        content=report,
        series_instance_uid=highdicom.UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=_PRODUCT,
        software_versions=__version__,
        series_description="Concept explanation, for research use only",
        specific_character_set="ISO_IR 192",
        coding_schemes=[CodingSchemeIdentificationItem(_OWN_SCHEME, name=_PRODUCT, responsible_organization=_PRODUCT)],
        is_complete=True,
    )
    header.decode()  # from the source's character set, since the report's is UTF-8
    document.copy_patient_and_study_information(header)
    return document


def _measurement_group(
    explanation: Explanation, region: Region, source: Dataset, lesion_uid: str
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    model, frame = explanation.model, region.frame
    frame_numbers = [frame.index + 1] if "PerFrameFunctionalGroupsSequence" in frame.header else None
    image = sr.SourceImageForRegion(source.SOPClassUID, source.SOPInstanceUID, frame_numbers)
    # Beside the score it would be a verdict, which a flagged input does not get.
    threshold = [] if explanation.warnings else [_number(codes.DCM.ThresholdValue, model.threshold)]
    score = _measurement(_SCORE, explanation.malignancy, *threshold, _number(_BASELINE, explanation.baseline))
    terms = explanation.terms
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(lesion_uid, explanation.case_id),
        referenced_region=sr.ImageRegion(region.graphic_type, region.points, image),
        finding_type=codes.SCT.Lesion,
        algorithm_id=sr.AlgorithmIdentification(name=model.name, version=__version__),
        measurements=[
            score,
            *(_probability(explanation, name, term) for name, term in terms.items() if not term.is_grade),
        ],
        qualitative_evaluations=[
            *(_grade(explanation, name, terms[name]) for name in explanation.grades),
            *_group_answers(explanation),
        ],
    )
    warnings = [f"Do not trust these numbers. {warning}" for warning in explanation.warnings]
    remarks = [f"{terms[name].title}: {explanation.describe(name)}" for name in explanation.grades]
    remarks += [
        f"{terms[name].title}: {explanation.describe_correction(name)} in the score"
        for name in explanation.corrections
        if explanation.describe_combined(name)
    ]
    meaning = f"The malignancy score: {model.score_meaning}"
    if explanation.views:
        meaning += f" It and the concepts are pooled from {len(explanation.views)} views of the lesion."
    for comment in (RESEARCH_ONLY, meaning, *warnings, *explanation.notes, *map(_printable, remarks)):
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, comment, relationship_type="CONTAINS"))
    return group


def _probability(explanation: Explanation, name: str, term: Term) -> sr.Measurement:
    """The certainty of one feature, with the feature as its modifier."""
    measurement = _measurement(
        codes.DCM.Probability,
        explanation.concepts[name],
        _number(_CONTRIBUTION, explanation.contributions[name]),
        derivation=_derivation(explanation, name),
    )
    feature = sr.CodeContentItem(codes.DCM.Finding, _feature(name, term), "HAS CONCEPT MOD")
    measurement[0].ContentSequence.insert(0, feature)
    return measurement


def _grade(explanation: Explanation, name: str, term: Term) -> sr.QualitativeEvaluation:
    """The nearest grade's code, as TID 4205 gives breast composition. The contribution is that of the exact value."""
    value = explanation.concepts[name]
    word, _ = term.answers[nearest := term.nearest(value)]
    code = _standard_code(name, term.grade_codes[nearest]) if term.grade_codes else _own_code([name, word], word)
    evaluation = sr.QualitativeEvaluation(_feature(name, term), code)
    evaluation[0].ContentSequence = [
        sr.CodeContentItem(codes.DCM.Derivation, _derivation(explanation, name), "HAS CONCEPT MOD"),
        _number(_GRADE, value),
        _number(_CONTRIBUTION, explanation.contributions[name]),
    ]
    return evaluation


def _group_answers(explanation: Explanation) -> Iterator[sr.QualitativeEvaluation]:
    """Each exclusive group as one finding, or as two where a reader stated two."""
    for title, group in explanation.groups.items():
        for code in [_feature(name, explanation.terms[name]) for name in group["answer"]] or [_NONE]:
            evaluation = sr.QualitativeEvaluation(_own_code(["group", title], title), code)
            derivation = _derivation(explanation, *group["concepts"])
            evaluation[0].ContentSequence = [sr.CodeContentItem(codes.DCM.Derivation, derivation, "HAS CONCEPT MOD")]
            yield evaluation


def _feature(name: str, term: Term) -> Code:
    return _standard_code(name, term.code) if term.code else _own_code(name, term.title)


def _standard_code(concept: str, keyword: str) -> Code:
    with suppress(AttributeError):
        if isinstance(code := attrgetter(keyword)(codes), Code):
            return code
    raise InputError(
        f"gets no structured report: the model's {TASK.as_posix()} gives {concept} the code {keyword}, which "
        "pydicom.sr.codedict does not have. Correct it, or remove it to have a private code written."
    )


def _own_code(identity: str | list[str], title: str) -> Code:
    """A code's meaning is a short text, in which a backslash would start a second value."""
    meaning = _printable(title).replace("\\", "/").encode()[:_MEANING_BYTES].decode(errors="ignore")
    return Code(digest(identity)[:12].upper(), _OWN_SCHEME, meaning)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)


def _derivation(explanation: Explanation, *names: str) -> Code:
    return codes.DCM.ManualEntry if explanation.corrections.keys() >= set(names) else codes.SCT.Estimated


def _measurement(name: Code, value: float, *details: sr.ContentItem, derivation: Code | None = None) -> sr.Measurement:
    measurement = sr.Measurement(name, round(value, 6), codes.UCUM.NoUnits, derivation=derivation)
    measurement[0].ContentSequence = [*measurement[0].get("ContentSequence", ()), *details]
    return measurement


def _number(name: Code, value: float) -> sr.NumContentItem:
    return sr.NumContentItem(name, round(value, 6), codes.UCUM.NoUnits, relationship_type="HAS PROPERTIES")
