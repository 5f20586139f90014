"""The detector's boxes on which COCO's published scores are made."""

from pathlib import Path

from wasp_pose.core.settings.recipe import Recipe, Run

STANDARD = "standard"
# They come from HRNet's authors and not from COCO, so a copy of the data may lack them.
FILE = Path("person_detection_results", "COCO_val2017_detections_AP_H_56_person.json")


def with_standard_boxes(recipe: Recipe) -> Recipe:
    """Each `boxes: standard` becomes the file in the run's data, or None if it is not there."""

    def resolved(run: Run) -> Run:
        if run.boxes != STANDARD:
            return run
        file = Path(recipe.data[run.data[0]], FILE)
        return run.model_copy(update={"boxes": str(file) if file.is_file() else None})

    runs = {name: resolved(run) for name, run in recipe.runs.items()}
    return recipe.model_copy(update={"runs": runs})
