"""Write the README's findings and its picture from the published report's front page."""

import re
import runpy
import textwrap

from matplotlib import pyplot as plt

from segaudit import analysis
from segaudit.bundle import ROOT
from segaudit.report.sentences import change, phrase


def findings(page):
    """A row a prompt, with each model's mean and their difference. `page` is the front page's variables."""
    means = page["glance"]
    baseline, other = means.model
    lines = [f"| mean IoU from | {baseline} | {other} | difference |", "|---|---|---|---|"]
    for column, prompt in page["prompts"].items():
        cells = [phrase(analysis.estimate(row, column)) for _, row in means.iterrows()]
        objects = page["pets"] if column == "iou" else page["attacks"]
        difference = change(analysis.differences(objects, [column]).iloc[0])
        lines.append(f"| {prompt.lower()} | {' | '.join(cells)} | {difference} |")
    return "\n".join([*lines, "", textwrap.fill(page["extent"], 120)])


def main():
    page, readme = runpy.run_path(str(ROOT / "notebooks/report/index.py")), ROOT / "README.md"
    text = re.sub(
        r"(<!-- findings -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}{findings(page)}\n{match[2]}",
        readme.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    readme.write_text(text, encoding="utf-8")

    figure, panels = plt.subplots(1, 2, figsize=(10, 4.1), layout="constrained")
    for axes, picture in zip(panels, page["illustration"], strict=True):
        axes.imshow(picture.image)
        axes.set_title(picture.title, fontsize=11)
        axes.set_axis_off()
    figure.savefig(ROOT / "tools" / "readme.jpg", dpi=100, pil_kwargs={"quality": 88})


if __name__ == "__main__":
    main()
