"""What was measured, on what, and with which settings."""

from importlib.metadata import version

import pandas as pd

from segaudit.study import Study

_RENDERERS = ("segaudit", "jupyter-book", "nbclient", "pandas", "numpy", "scipy", "matplotlib", "seaborn")


def models(study: Study) -> pd.DataFrame:
    """A row a model: how it was run, and its weights."""
    records = []
    for model in study.models:
        choices = pd.Series({table: model.mask_choices[table] for table in study.settings.tables})
        uses = (f"{choice} for {', '.join(tables.index)}" for choice, tables in choices.groupby(choices))
        records.append(
            {
                "model": model.name,
                "prompts_taken": ", ".join(model.prompts),
                "preprocessing": model.preprocessing,
                "number_type": model.precision,
                "mask_choice": "; ".join(uses),
                "notes": " ".join(model.notes),
                "weights": model.source,
                "licence": model.licence,
                "fingerprint": model.fingerprint[:16],
            }
        )
    return pd.DataFrame(records)


def settings(study: Study) -> pd.DataFrame:
    """A row for each `setting` of the study's tables, then the software and hardware."""
    facts = [("seed", str(study.settings.seed))]
    for table in study.settings.measured_tables():
        for name, value in study.settings.section(table).model_dump(mode="json", exclude_none=True).items():
            words = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            facts.append((f"{table.name}: {name}", words or "none"))
    facts.append(("Gamma of box errors", f"shape {study.realism.shape:.4f}, scale {study.realism.scale:.4f}"))
    facts += [("Measured with", environment) for environment in study.provenance()["environments"]]
    facts.append(("Rendered with", ", ".join(f"{name} {version(name)}" for name in _RENDERERS)))
    return pd.DataFrame(facts, columns=["setting", "value"])
