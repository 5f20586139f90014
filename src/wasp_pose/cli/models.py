from wasp_pose.cli.options import AsJson, print_json


def models(as_json: AsJson = False) -> None:
    """List the architectures, with their measured size and cost for 17 joints."""
    from wasp_pose.core.console import print_table, with_progress
    from wasp_pose.core.settings.architectures import ARCHITECTURES
    from wasp_pose.core.settings.run import ModelSettings
    from wasp_pose.tasks.build import measure

    names = with_progress(ARCHITECTURES, "Measuring", len(ARCHITECTURES))
    sizes = [measure(ModelSettings.model_validate({"name": name})) for name in names]
    if as_json:
        print_json(sizes)
        return
    rows = (
        (s["name"], s["parameters"] / 1e6, s["gmacs"], "{}×{}".format(*s["input_size"]))
        for s in sizes
    )
    print_table(("name", "parameters (M)", "GMACs", "input"), rows)
