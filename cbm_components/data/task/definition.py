"""`configs/task.yaml`, read and checked."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cbm_components.data.columns import COLUMNS, FIELDS
from cbm_components.data.task.rules import Rule, Text, Values, as_number, plain_label, value_key
from cbm_components.data.terms import Term
from cbm_components.errors import InputError, did_you_mean, refuse_all
from cbm_components.shipped import shipped_bundle
from cbm_components.spelling import column_key
from cbm_components.validation import TRUE_OR_FALSE, Checked, rule
from cbm_components.yaml_files import read_yaml

TASK = Path("configs", "task.yaml")
DIAGNOSIS = "malignant"
MOST_CONCEPTS = 200
# The power of ten that makes millimeters of each.
PIXEL_UNITS = {"pixel_mm": 0, "pixel_cm": 1, "pixel_um": -3}
_DIAGNOSIS_KEYS = {"malignant": "present", "benign": "absent"}

C = TypeVar("C", bound=Checked)
_Section = Annotated[dict[str, Any], rule("Write its entries beneath it, indented.", convert=lambda value: value or {})]
_ByColumn = Annotated[
    dict[str, Values], rule("Write its entries beneath it, as `name: value`.", convert=lambda value: value or {})
]


def are_concept_names(names: list[str]) -> bool:
    return len(names) == len(set(map(column_key, names)) - {"", "malignancy", *COLUMNS})


class Concept(Rule):
    """A rule, the words for a reader (see `Term`), and the drawn concept that teaches it, if that has another name."""

    title: Text = ""
    description: Text = ""
    group: Text = ""
    code: Text = ""
    grade_codes: Values = ()
    drawing: Text = ""


class Layout(Checked):
    """A task file's top level; see docs/task_file.md."""

    columns: _ByColumn = {}  # noqa: RUF012 (pydantic copies these)
    image_folder: Text = ""
    mask_folder: Text = ""
    skip_missing_images: Annotated[bool, TRUE_OR_FALSE] = False
    leave_out: _ByColumn = {}  # noqa: RUF012
    separators: Values = ()
    blank: Values = ()
    diagnosis: _Section = {}  # noqa: RUF012
    values: _ByColumn = {}  # noqa: RUF012
    exclusive_groups: Values = ()
    concepts: _Section = {}  # noqa: RUF012


@dataclass(frozen=True)
class Task:
    """A bundle's concepts and diagnosis, and the sheet that they are read from. An empty one reads a plain manifest."""

    layout: Layout = field(default_factory=Layout)
    diagnosis: Rule = field(default_factory=Rule)
    concepts: Mapping[str, Concept] = field(default_factory=dict)

    @property
    def concept_names(self) -> list[str]:
        return list(self.concepts)

    @property
    def renamed_drawings(self) -> dict[str, str]:
        """The concepts that state their drawing, or that they have none."""
        return {column_key(name): concept.drawing for name, concept in self.concepts.items() if concept.drawing}

    def drawing_of(self, name: str) -> str:
        """The drawn concept that it names, or else that of its own name. There may be no such drawing."""
        return column_key(self.renamed_drawings.get(column_key(name), name))

    def rule(self, name: str) -> Rule:
        """That of a concept, however it is spelt, or of `malignant`."""
        return self._rules.get(column_key(name)) or Rule()

    def source(self, name: str) -> str:
        return column_key(self.rule(name).column or name)

    def plain_column(self, name: str) -> str:
        """Where a manifest holds this label as 0 to 1: under its name, unless a rating in the sheet has that name."""
        key = column_key(name)
        is_taken = any(self.source(other) == key and rule.reads_numbers for other, rule in self._rules.items())
        is_taken = is_taken or any(as_number(value) is not None for value in self._known.get(key, ()))
        return f"{name}_label" if is_taken else name

    def label(self, name: str, cell: str) -> float | None:
        """From the cell in its `source`. See `Rule.label`."""
        rule, source = self.rule(name), self.source(name)
        if value_key(cell) in map(value_key, self.layout.blank):
            return None
        try:
            return rule.label(cell, () if name == DIAGNOSIS else self._known[source], self.layout.separators)
        except InputError:
            if source == column_key(self.plain_column(name)):
                with suppress(InputError):
                    return plain_label(cell)
            raise

    def labels(self, cells: Mapping[str, str]) -> dict[str, float | None]:
        """The diagnosis and every concept of one row, whose cells are filed by `column_key`."""
        labels = {}
        for name in (DIAGNOSIS, *self.concepts):
            try:
                labels[name] = self.label(name, cell := cells[self.source(name)])
            except InputError as error:
                raise InputError(f"column {self.source(name)}: {cell!r:.200} {error}") from error
        return labels

    def term(self, name: str, shipped: Term | None = None) -> Term:
        """The task's words for a concept, with what they leave open from a `shipped` concept of that name."""
        stated = self.rule(name)
        concept = stated if isinstance(stated, Concept) else Concept()
        term = shipped or Term(name.replace("_", " ").capitalize())
        if concept.grades or concept.group or not concept.is_plain:
            answers = concept.answers or Term("").answers
            is_exclusive = concept.group in self.layout.exclusive_groups
            term = Term(*term[:3], answers, concept.grade_codes, concept.group or None, is_exclusive)
        words = {"title": concept.title, "meaning": concept.description, "code": concept.code}
        return term._replace(**{key: text for key, text in words.items() if text})  # type: ignore[arg-type]

    @cached_property
    def _rules(self) -> dict[str, Rule]:
        return {DIAGNOSIS: self.diagnosis, **{column_key(name): rule for name, rule in self.concepts.items()}}

    @cached_property
    def _known(self) -> Mapping[str, list[str]]:
        known = defaultdict[str, list[str]](list)
        for column, values in self.layout.values.items():
            known[column_key(column)] += values
        for name, concept in self.concepts.items():
            known[self.source(name)] += [*concept.present, *concept.absent]
        return known


NO_TASK = Task()


def read_task(path: str | Path) -> Task:
    """Read a task file, or that of a bundle, or refuse it with every problem. A bundle need not have one."""
    path = Path(path)
    if path.is_dir() and not (path := path / TASK).exists():
        return NO_TASK
    if not path.is_file():
        raise InputError(f"The task file {path} does not exist. Check the path.")
    if not isinstance(content := read_yaml(path), dict):
        raise InputError(f"{path} holds no keys. It needs at least a `concepts:` section.")
    layout = Layout.check(content, path)
    problems = _layout_problems(layout)

    def checked(kind: type[C], name: str, entry: Any) -> C:
        found = [f"found {entry!r:.60}. Write it as in `{{column: Margin, present: [spiculated]}}`."]
        if isinstance(entry := entry or {}, dict):
            value, found = kind.attempt(entry)
        problems.extend(f"{name}: {problem}" for problem in found)
        return kind() if found or value is None else value

    stated = {_DIAGNOSIS_KEYS.get(key, key): value for key, value in layout.diagnosis.items()}
    concepts = {name: checked(Concept, name, entry) for name, entry in layout.concepts.items()}
    task = Task(layout, checked(Rule, "diagnosis", stated), concepts)
    refuse_all(path, problems or _task_problems(task))
    return task


@cache
def shipped_task(name: str) -> Task:
    return read_task(shipped_bundle(name))


def _layout_problems(layout: Layout) -> list[str]:
    fields = [*FIELDS, *PIXEL_UNITS]
    problems = [
        f"columns: {name} is no field. {did_you_mean(name, dict.fromkeys(fields))}"
        for name in layout.columns
        if name not in fields
    ]
    problems += [
        f"columns: {name} has {len(sources)} columns. Give it one; only an id may join several."
        for name, sources in layout.columns.items()
        if not sources or (len(sources) > 1 and not name.endswith("_id"))
    ]
    if len(layout.columns.keys() & PIXEL_UNITS) > 1:
        problems.append(f"columns has more than one of {', '.join(PIXEL_UNITS)}. Keep one.")
    if not 0 < len(layout.concepts) <= MOST_CONCEPTS:
        problems.append(f"it has {len(layout.concepts)} concepts. Give 1 to {MOST_CONCEPTS} beneath `concepts:`.")
    elif not are_concept_names(list(layout.concepts)):
        problems.append(f"Give the concepts different names, none of them malignancy or {', '.join(COLUMNS)}.")
    return problems


def _task_problems(task: Task) -> list[str]:
    groups = dict.fromkeys(concept.group for concept in task.concepts.values() if concept.group)
    problems = [
        f"exclusive_groups: no concept has the group {group!r}. Write `group: {group}` in each of its concepts."
        for group in task.layout.exclusive_groups
        if group not in groups
    ]
    # A correction names either, as in --correct Shape=oval.
    named = {column_key(name): name for name in task.concepts}
    problems += [
        f"exclusive_groups: the group {group!r} has the name of the concept {named[column_key(group)]}. Rename one."
        for group in task.layout.exclusive_groups
        if column_key(group) in named
    ]
    if task.diagnosis.grades:
        problems.append("diagnosis: it has grades. Give the values that are malignant and benign, or a threshold.")
    for name, concept in task.concepts.items():
        if concept.grades and concept.group in task.layout.exclusive_groups:
            problems.append(f"{name}: a grade is a question of its own. Take it out of the group {concept.group!r}.")
        if concept.grade_codes and len(concept.grade_codes) != len(concept.grades):
            problems.append(f"{name}: it has {len(concept.grade_codes)} grade_codes. Give one for each grade.")
        problems += [
            f"{name}: {code!r} is no code. Give a scheme and a keyword of pydicom.sr.codedict, as SCT.RoundShape."
            for code in (concept.code, *concept.grade_codes)
            if code and not (code.count(".") == 1 and code.replace(".", "").isalnum())
        ]
    return problems
