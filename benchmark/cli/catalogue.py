import json

from benchmark.cli import flags


def list_available(as_json: flags.Json = False) -> None:
    """List the shipped experiments, and the names that an experiment can use."""
    from benchmark.data import catalogue
    from benchmark.data.corpora import CORPORA
    from benchmark.data.origins import Published
    from benchmark.data.tokenizer import KINDS
    from benchmark.experiment import shipped
    from benchmark.experiment.document import read_document
    from benchmark.metrics import METRICS
    from lightning_modules.architectures.config import ARCHITECTURES
    from lightning_modules.objectives import OBJECTIVES
    from lightning_modules.optimizers.config import DEFAULTS

    experiments = shipped.experiments()
    names = {
        "experiments": list(experiments),
        "scales": list(shipped.scales()),
        "architectures": list(ARCHITECTURES),
        "objectives": list(OBJECTIVES),
        "optimizers": list(DEFAULTS),
        "tokenizers": list(KINDS),
        "corpora": list(CORPORA),
        "tasks": [*catalogue.TASKS, *catalogue.BENCHMARKS],
        "metrics": list(METRICS),
    }
    if as_json:
        print(json.dumps(names))
        return
    print("Experiments:")
    for name in names.pop("experiments"):
        print(f"  {name:<20}{read_document(experiments[name], name).mapping(name)['title'].value}")
    marks = dict.fromkeys(catalogue.BENCHMARKS, "*")
    for entries in (CORPORA, catalogue.TASKS):
        for name, entry in entries.items():
            if isinstance(entry.origin, Published):
                marks[name] = "*" if entry.origin.hub else "**"
    for kind, members in names.items():
        print(f"{kind.capitalize()}: {', '.join(name + marks.get(name, '') for name in members)}")
    print("* is read from --data-dir if it is there, and otherwise from the hub. ** is read from --data-dir only.")
