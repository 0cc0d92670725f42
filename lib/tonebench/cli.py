"""The commands. Each is a call to the Python form, imported only once the arguments are read."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import tonebench
from tonebench.errors import InputError, NotebookError
from tonebench.progress import say
from tonebench.wording import first_line, suggestion

_CORPUS = "a name from `tonebench list corpora`, a corpus's folder, or a table of clips"
_SPLIT = "speakers:K, speakers:all, random:K, column, emobox, or a folder of EmoBox manifests"
_OUT = "the run's folder (default: one under reports/)"
_SCHEDULER = "spread the models' work over Dask: local:N, or a scheduler's address"
_JSON = "print results.json and nothing else"
_PAIRS = {
    "--column": ("columns", "ROLE=NAME", "a column of the predictions, such as prediction=Output"),
    "--corpus-column": (
        "corpus_columns",
        "ROLE=NAME",
        "a column of the labels, such as speaker=Who",
    ),
    "--exposure": ("exposure", "[SYSTEM=]KIND", "in-distribution, cross-corpus or zero-shot"),
    "--subset": ("subset", "COLUMN=VALUE", "score only these clips, such as split=test"),
}
_LISTS = ("corpora", "notebooks", "systems", "schemes")
_SWITCHES = {
    "download": "fetch an open corpus, or EmoBox's manifests, that this machine lacks",
    "skip_unreadable": "leave unreadable files out, and mark the run as not comparable",
    "listen": "put the most confident mistakes in the report, as audio",
    "aggregates_only": "leave audio and per-clip rows out of the run's folder",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe cannot take every name
    try:
        options = _parse(arguments)
        return int(options.action(options))
    except InputError as error:
        say(f"error: {error}")
        return 2
    except NotebookError as error:
        say(f"error: {error}\nNothing was saved.")
        return 3
    except KeyboardInterrupt:
        say("\nInterrupted. Run the same command to go on from the cache.")
        return 130
    except BrokenPipeError:  # as under `| head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="tonebench", description=tonebench.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=tonebench.__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, action: Any, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        added.set_defaults(action=action)
        return added

    evaluate = command("evaluate", _evaluate, "score systems on unseen speakers, into a report")
    evaluate.add_argument("corpus", nargs="?", help=f"{_CORPUS} (default: ravdess, else demo)")
    evaluate.add_argument(
        "-m",
        "--system",
        dest="systems",
        metavar="SYSTEM",
        action="append",
        help="one of `tonebench list systems`, optionally NAME=SYSTEM; repeat it for several "
        "(default: acoustic and probe:openai/whisper-tiny)",
    )
    evaluate.add_argument("--split", help=f"{_SPLIT} (default: speakers:5)")
    evaluate.add_argument("--seed", type=int, help="the seed of the folds (default: 0)")
    for name, purpose in _SWITCHES.items():
        evaluate.add_argument("--" + name.replace("_", "-"), action="store_true", help=purpose)
    evaluate.add_argument("--scheduler", help=_SCHEDULER)
    evaluate.add_argument("--out", metavar="DIR", help=_OUT)

    train = command("train", _train, "train a system on a corpus, and save it for later runs")
    train.add_argument("corpus", help=_CORPUS)
    train.add_argument("-m", "--system", required=True, help="one that learns, such as acoustic")
    train.add_argument("--out", metavar="DIR", required=True, help="the saved system's folder")
    train.add_argument("--split", help="train on one side only: column, or one EmoBox fold")
    train.add_argument("--seed", type=int, default=0, help="(default: 0)")
    train.add_argument("--scheduler", help=_SCHEDULER)
    for name in ("download", "skip_unreadable"):
        train.add_argument("--" + name.replace("_", "-"), action="store_true", help=_SWITCHES[name])

    audit = command("audit", _audit, "check a corpus and a split; exit 1 on an error")
    audit.add_argument("corpus", help=_CORPUS)
    audit.add_argument("--split", help=f"also check this split: {_SPLIT}")
    audit.add_argument("--seed", type=int, default=0, help="the seed of the folds (default: 0)")
    audit.add_argument("--against", metavar="CORPUS", help="also look for overlap with this one")
    audit.add_argument("--download", action="store_true", help=_SWITCHES["download"])
    audit.add_argument("--json", action="store_true", help=_JSON)

    score = command("score", _score, "score and rank existing predictions; needs no audio")
    score.add_argument("predictions", nargs="+", help="a file or a run's folder, or NAME=FILE")
    score.add_argument("--corpus", required=True, action="append", help=f"{_CORPUS}; repeatable")
    score.add_argument("--scheme", default="own", help="one of `tonebench list schemes`, or a file")
    score.add_argument(
        "--legend", help="the classes of numbers: angry,sad from 0, or 1=angry,2=sad"
    )
    for option, (name, form, purpose) in _PAIRS.items():
        score.add_argument(option, dest=name, metavar=form, action="append", help=purpose)
    score.add_argument("--shared-clips", action="store_true", help="only clips that all files have")
    score.add_argument("--rank-by", metavar="METRIC", help="uar (default), accuracy or macro_f1")
    score.add_argument("--seed", type=int, default=0, help="of multilabel thresholds (default: 0)")
    score.add_argument("--aggregates-only", action="store_true", help="save no per-clip rows")
    score.add_argument("--json", action="store_true", help=_JSON)
    score.add_argument("--out", metavar="DIR", help="also write the report and tables there")

    run = command("run", _run, "run a notebook under papermill, into a report")
    run.add_argument("notebook", help="a name from `tonebench list notebooks`, or an .ipynb file")
    run.add_argument(
        "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="a parameter"
    )
    run.add_argument(
        "--params",
        metavar="YAML_OR_JSON",
        help="parameters, as a file or in place; a list of sets runs a batch",
    )
    run.add_argument("--scheduler", help=_SCHEDULER)
    run.add_argument("--out", metavar="DIR", help=f"{_OUT}; for a batch, the folder of its runs")

    publish = command("publish", _publish, "write an index.html over all runs in a folder")
    publish.add_argument("folder", nargs="?", default="reports", help="(default: reports)")

    command("list", _list, "show what is available").add_argument("kind", nargs="?", choices=_LISTS)

    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        chosen = commands.choices[options.command]
        hint = suggestion(unknown[0].partition("=")[0], chosen._option_string_actions)
        raise InputError(f"Unexpected argument {unknown[0]!r}.{hint} See `{chosen.prog} --help`.")
    return options


def _evaluate(options: argparse.Namespace) -> int:
    from tonebench.corpora.locate import default_corpus

    names = ("corpus", "systems", "split", "seed", "scheduler", *_SWITCHES)
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    if "corpus" not in given:
        given["corpus"] = default_corpus(options.download)
    return _report(tonebench.run("holdout", given, out=options.out))


def _train(options: argparse.Namespace) -> int:
    given = {n: v for n, v in vars(options).items() if n not in ("action", "command")}
    tonebench.use_scheduler(given.pop("scheduler"))
    print(f"Saved: {tonebench.train(**given)}")
    return 0


def _run(options: argparse.Namespace) -> int:
    from tonebench.report.parameters import read_parameters

    options.p += [("scheduler", options.scheduler)] * bool(options.scheduler)
    names = [name for name, _ in options.p]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"-p {repeated[0]} is given twice. Write a list as one value: a,b.")
    from_file = read_parameters(options.params) if options.params else {}
    if isinstance(from_file, dict):
        return _report(
            tonebench.run(options.notebook, from_file | dict(options.p), out=options.out)
        )
    batch = [parameters | dict(options.p) for parameters in from_file]
    outcomes = tonebench.run(options.notebook, batch, out=options.out)
    for number, outcome in enumerate(outcomes, start=1):
        if isinstance(outcome, Exception):
            print(f"Run {number} failed: {first_line(outcome)}.")
        else:
            print(f"Run {number}: {outcome.folder}{os.sep}report.html")
    statuses: dict[type, int] = {InputError: 2, NotebookError: 3}
    return max(statuses.get(type(outcome), 0) for outcome in outcomes)


def _score(options: argparse.Namespace) -> int:
    given = {n: v for n, v in vars(options).items() if n not in ("action", "command", "json")}
    result = tonebench.score(**given)
    if options.json:
        print(result._record.to_json().rstrip())
    elif options.out:
        _report(result)
    else:
        print(f"{result}\n\nAdd --out DIR for the full report and its tables.")
    return 0


def _publish(options: argparse.Namespace) -> int:
    print(f"Index: {tonebench.publish(options.folder)}")
    return 0


def _report(result: "tonebench.Result") -> int:
    print(f"\n{result}\n\nReport: {result.folder}{os.sep}report.html")
    return 0


def _audit(options: argparse.Namespace) -> int:
    result = tonebench.audit(
        options.corpus,
        split=options.split,
        seed=options.seed,
        against=options.against,
        download=options.download,
    )
    print(result._record.to_json().rstrip() if options.json else result)
    return int("error" in set(result.findings["severity"]))


def _list(options: argparse.Namespace) -> int:
    for kind in [options.kind] if options.kind else _LISTS:
        print(f"{kind.capitalize()}:")
        for row in tonebench.available(kind).to_dict("records"):
            state = {True: " (present)", False: " (not found)", None: ""}[row.get("present")]
            print(f"  {row['name']}{state}\n      {row['description']}")
    return 0
