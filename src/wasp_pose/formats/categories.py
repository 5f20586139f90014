"""Which of an export's categories are read: all that share a skeleton, or the user's choice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wasp_pose.core.errors import UserError
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import count_note

UNNAMED = "subject"  # where the labels name no category, or several are read together
HOW_TO_CHOOSE = "with --category NAME, or with prepare.category in params.yaml"


class Category(NamedTuple):
    id: Any
    name: str
    skeleton: Skeleton


@dataclass(frozen=True)
class Selection:
    """The categories that are read. They all have the same joints."""

    categories: tuple[Category, ...]

    def __contains__(self, category: object) -> bool:
        return category in self.categories

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(category.name for category in self.categories))

    @property
    def skeleton(self) -> Skeleton:
        return self.categories[0].skeleton

    @property
    def category_id(self) -> Any:
        return self.categories[0].id if len(self.names) == 1 else None

    @property
    def subject(self) -> str:
        return self.names[0] if len(self.names) == 1 else UNNAMED

    def notes(self, left_out: Sequence[str]) -> list[str]:
        """`left_out` names the annotations of the other categories."""
        notes = count_note("Annotations of other categories, which are left out", left_out)
        if len(self.names) > 1:
            notes.append(
                f"Categories that share a skeleton are read together: {', '.join(self.names)}. "
                f"To read only one, choose it {HOW_TO_CHOOSE}."
            )
        return notes


def select_categories(
    listed: Iterable[Category], used: Iterable[Category], wanted: str | None, source: Path
) -> Selection:
    """The category with the `wanted` name or id, or else all that are `used` for a pose."""
    categories, in_use = list(dict.fromkeys(listed)), set(used)
    if wanted is None:
        chosen = [category for category in categories if category in in_use] or categories[:1]
    else:
        chosen = [category for category in categories if category.name == wanted]
        chosen = chosen or [category for category in categories if str(category.id) == wanted]
    if not chosen:
        names = ", ".join(dict.fromkeys(category.name for category in categories))
        raise UserError(
            f"{source} has no category '{wanted}' with keypoints. "
            f"Choose one of {names} {HOW_TO_CHOOSE}."
        )
    selection = Selection(tuple(chosen))
    if len({category.skeleton.joints for category in chosen}) > 1:
        if len(selection.names) == 1:
            lists = dict.fromkeys(", ".join(category.skeleton.joints) for category in chosen)
            raise UserError(
                f"The label files of {source} give '{selection.subject}' different joints: "
                f"({') and ('.join(lists)}). Export them all from one project."
            )
        raise UserError(
            f"{source} has categories with different joints: {', '.join(selection.names)}. "
            f"Choose one {HOW_TO_CHOOSE}."
        )
    return selection
