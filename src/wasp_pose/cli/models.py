import wasp_pose
from wasp_pose.cli.options import AsJson, print_json
from wasp_pose.core.console import print_table


def models(as_json: AsJson = False) -> None:
    """List the architectures, with their measured size and cost for 17 joints."""

    sizes = wasp_pose.models()
    if as_json:
        print_json(sizes)
        return
    rows = (
        (s["name"], s["parameters"] / 1e6, s["gmacs"], "{}×{}".format(*s["input_size"]))
        for s in sizes
    )
    print_table(("name", "parameters (M)", "GMACs", "input"), rows)
