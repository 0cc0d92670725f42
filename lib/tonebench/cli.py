"""The commands. Each calls its Python form, which is imported only once the arguments are read."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import tonebench
from tonebench.errors import InputError, NotebookError
from tonebench.progress import say
from tonebench.wording import first_line, suggestion

_CORPUS = "a name from `tonebench list corpora`, a corpus's folder, or a table of clips"
_CORPORA = f"{_CORPUS}; or several, each optionally NAME=CORPUS"
_SCHEME = "the classes to merge or drop: one of `tonebench list schemes`, or a file"
_SPLIT = "speakers:K, speakers:all, random:K, column, emobox, or a folder of EmoBox manifests"
_OUT = "the run's folder (default: one under reports/)"
_SEED = "the seed of the folds (default: 0)"
_SCHEDULER = "spread the models' work over Dask: local:N, or a scheduler's address"
_JSON = "print results.json and nothing else"
_DOWNLOAD = "fetch an open corpus, or EmoBox's manifests, that this machine lacks"
_SKIP_UNREADABLE = "leave unreadable files out, and mark the run as not comparable"
_TARGET = "predict ratings and not classes: their columns, such as arousal,valence"
_LISTS = ("corpora", "notebooks", "systems", "schemes")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe cannot take every name
    # jsonschema would spend over a second on this optional parser, which no notebook needs.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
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
    except OSError as error:
        from tonebench.folders import explain_full_disk  # slow to import

        cause = explain_full_disk(error.errno)
        if cause is None:
            raise
        say(f"error: {cause}")
        return 2


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="tonebench", description=tonebench.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=tonebench.__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(
        name: str, action: Callable[[argparse.Namespace], int], purpose: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        added.set_defaults(action=action)
        return added

    _evaluate_options(
        command("evaluate", _evaluate, "score systems on unseen speakers, into a report")
    )
    _train_options(
        command("train", _train, "train a system on corpora, and save it for later runs")
    )
    _predict_options(
        command("predict", _predict, "apply a finished system to audio without labels")
    )
    _audit_options(command("audit", _audit, "check a corpus and a split; exit 1 on an error"))
    _score_options(command("score", _score, "score and rank existing predictions; needs no audio"))
    _compare_options(command("compare", _compare, "join saved runs, and test their differences"))
    _run_options(command("run", _run, "run a notebook under papermill, into a report"))
    publish = command("publish", _publish, "write an index.html over all runs in a folder")
    publish.add_argument("folder", nargs="?", default="reports", help="(default: reports)")
    command("list", _list, "show what is available").add_argument("kind", nargs="?", choices=_LISTS)

    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        chosen = commands.choices[options.command]
        hint = suggestion(unknown[0].partition("=")[0], chosen._option_string_actions)
        raise InputError(f"Unexpected argument {unknown[0]!r}.{hint} See `{chosen.prog} --help`.")
    return options


def _keywords(options: argparse.Namespace, *left_out: str) -> dict[str, Any]:
    """Return a command's options as the keywords of its Python form."""
    left_out += ("action", "command")
    return {name: value for name, value in vars(options).items() if name not in left_out}


def _print_report(result: "tonebench.Result") -> None:
    print(f"\n{result}\n\nReport: {result.folder}{os.sep}report.html")


def _rating_options(parser: argparse.ArgumentParser, scale_of: str = "") -> None:
    add = parser.add_argument
    add("--target", metavar="COLUMNS", action="append", help=_TARGET)
    ends = "[NAME=]LOW..HIGH"
    add("--corpus-scale", metavar=ends, action="append", help="of those ratings, such as 1..7")
    if scale_of:
        add("--scale", metavar=ends, action="append", help=f"of {scale_of}, such as 0..1")


def _evaluate_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", nargs="*", help=f"{_CORPORA} (default: ravdess, else demo)")
    add(
        "-m",
        "--system",
        dest="systems",
        metavar="SYSTEM",
        action="append",
        help="one of `tonebench list systems`, optionally NAME=SYSTEM; repeat it for several "
        "(default: acoustic and probe:openai/whisper-tiny)",
    )
    add(
        "--split",
        help=f"{_SPLIT} (default: speakers:5). With several corpora also corpora, which leaves one "
        "out at a time, and pooled:K, which trains on all and holds out speakers",
    )
    add("--scheme", default="own", help=_SCHEME)
    _rating_options(parser, scale_of="a finished system's answers")
    add("--seed", type=int, default=0, help=_SEED)
    add("--download", action="store_true", help=_DOWNLOAD)
    add("--skip-unreadable", action="store_true", help=_SKIP_UNREADABLE)
    add(
        "--listen",
        action="store_true",
        help="put the most confident mistakes in the report, as audio",
    )
    add(
        "--aggregates-only",
        action="store_true",
        help="leave audio and per-clip rows out of the run's folder",
    )
    add("--scheduler", help=_SCHEDULER)
    add("--out", metavar="DIR", help=_OUT)


def _evaluate(options: argparse.Namespace) -> int:
    from tonebench.report.kernel import starting_ahead

    with starting_ahead(["tonebench.api", "matplotlib.figure", "matplotlib.backends.backend_svg"]):
        parameters = _holdout_parameters(options)
        _print_report(tonebench.run("holdout", parameters, out=options.out))
    return 0


def _holdout_parameters(options: argparse.Namespace) -> dict[str, object]:
    """Check the options, and return them as the notebook's parameters."""
    from tonebench.api import DEFAULT_SYSTEMS
    from tonebench.corpora import scales, splits
    from tonebench.corpora.locate import default_corpus
    from tonebench.corpora.targets import read_targets
    from tonebench.models.cluster import check_scheduler
    from tonebench.protocols.holdout import arguments
    from tonebench.report.folder import RUN_FOLDER
    from tonebench.systems.registry import check_specifications

    systems = options.systems or DEFAULT_SYSTEMS
    split = splits.DEFAULT if options.split is None else options.split
    # A kernel takes seconds to start, so what it would refuse at once is refused here.
    splits.check_seed(options.seed)
    check_scheduler(options.scheduler or None)
    if options.out:
        RUN_FOLDER.check(options.out)
    needs = arguments.certain_needs(check_specifications(systems))
    corpora = options.corpus or [default_corpus(options.download)]
    arguments.read_for_holdout(
        corpora,
        options.scheme,
        split,
        options.download,
        needs,
        options.target,
        options.corpus_scale,
    )
    scales.read_scales(options.scale, scales.OPTION)

    # Every parameter is passed, so that a default that was edited in JupyterLab has no effect.
    parameters = _keywords(options, "out") | {"systems": systems, "split": split}
    parameters["target"] = list(read_targets(options.target))
    parameters["corpus"] = corpora[0]
    parameters["corpora"] = corpora if len(corpora) > 1 else []
    return parameters


def _train_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", nargs="+", help=f"{_CORPORA}, to pool on their shared classes")
    add("-m", "--system", required=True, help="one that learns, such as acoustic")
    add("--out", metavar="DIR", required=True, help="the saved system's folder")
    add("--split", help="train on one side only: column, or one EmoBox fold")
    add("--scheme", default="own", help=_SCHEME)
    _rating_options(parser)
    add("--seed", type=int, default=0, help="(default: 0)")
    add("--scheduler", help=_SCHEDULER)
    add("--download", action="store_true", help=_DOWNLOAD)
    add("--skip-unreadable", action="store_true", help=_SKIP_UNREADABLE)


def _train(options: argparse.Namespace) -> int:
    if options.scheduler:  # workers take seconds to start, so the arguments are checked first
        from tonebench.protocols.holdout.training import check_training

        check_training(**_keywords(options, "scheduler", "skip_unreadable"))
    tonebench.use_scheduler(options.scheduler)
    folder = tonebench.train(**_keywords(options, "scheduler"))
    print(f"Saved: {folder}")
    return 0


def _predict_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", nargs="+", help="audio or video files, folders, a corpus, or a table with path")
    add(
        "-m",
        "--system",
        required=True,
        help="a folder that `tonebench train` saved, or a system that needs no training",
    )
    add("--timeline", action="store_true", help="find the speech, and cut it at pauses")
    add("--window", type=float, metavar="SECONDS", help="a timeline in fixed windows instead")
    add("--hop", type=float, metavar="SECONDS", help="between windows' starts (default: --window)")
    add("--channels", action="store_true", help="a timeline of each channel on its own")
    add("--classes", help="what a language model may choose from, such as angry,happy,sad")
    add("--target", metavar="NAMES", help="the ratings that a function gives, such as arousal")
    add("--scheduler", help=_SCHEDULER)
    add(
        "--out",
        metavar="FILE",
        action="append",
        help=".csv, .parquet, .jsonl, .txt for Audacity, or .TextGrid; {id} in the name gives one "
        "for each recording; repeatable (default: print CSV)",
    )


def _predict(options: argparse.Namespace) -> int:
    from tonebench.tables import to_csv

    rows = tonebench.predict(**_keywords(options))
    if options.out:
        answered = int((rows["status"] == "ok").sum())
        print(f"{answered:,} of {len(rows):,} rows have an answer: {', '.join(options.out)}")
    else:
        sys.stdout.write(to_csv(rows).decode().replace("\r\n", "\n"))
    return 0


def _audit_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", help=_CORPUS)
    add("--split", help=f"also check this split: {_SPLIT}")
    add("--seed", type=int, default=0, help=_SEED)
    add("--against", metavar="CORPUS", help="also look for overlap with this one")
    add("--download", action="store_true", help=_DOWNLOAD)
    add("--json", action="store_true", help=_JSON)


def _audit(options: argparse.Namespace) -> int:
    result = tonebench.audit(**_keywords(options, "json"))
    print(result._record.to_json().rstrip() if options.json else result)
    return 1 if "error" in set(result.findings["severity"]) else 0


def _score_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("predictions", nargs="+", help="a file or a run's folder, or NAME=FILE")
    add("--corpus", required=True, action="append", help=f"{_CORPUS}; repeatable")
    add("--scheme", default="own", help="one of `tonebench list schemes`, or a file")
    _rating_options(parser, scale_of="the predictions")
    add("--legend", help="the classes of numbers: angry,sad from 0, or 1=angry,2=sad")
    add(
        "--column",
        dest="columns",
        metavar="ROLE=NAME",
        action="append",
        help="a column of the predictions, such as prediction=Output",
    )
    add(
        "--corpus-column",
        dest="corpus_columns",
        metavar="ROLE=NAME",
        action="append",
        help="a column of the labels, such as speaker=Who",
    )
    add(
        "--exposure",
        metavar="[SYSTEM=]KIND",
        action="append",
        help="in-distribution, cross-corpus or zero-shot",
    )
    add(
        "--subset",
        metavar="COLUMN=VALUE",
        action="append",
        help="score only these clips, such as split=test",
    )
    add("--shared-clips", action="store_true", help="only clips that all files have")
    add(
        "--rank-by",
        metavar="METRIC",
        help="uar (default), accuracy or macro_f1; for ratings ccc, pearson, mae and the like",
    )
    add("--seed", type=int, default=0, help="of multilabel thresholds (default: 0)")
    add("--aggregates-only", action="store_true", help="save no per-clip rows")
    add("--json", action="store_true", help=_JSON)
    add("--out", metavar="DIR", help="also write the report and tables there")


def _score(options: argparse.Namespace) -> int:
    return _print_result(tonebench.score(**_keywords(options, "json")), options)


def _print_result(result: "tonebench.Result", options: argparse.Namespace) -> int:
    if options.json:
        print(result._record.to_json().rstrip())
    elif options.out:
        _print_report(result)
    else:
        print(f"{result}\n\nAdd --out DIR for the full report and its tables.")
    return 0


def _compare_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run's folder, or NAME=FOLDER")
    add("--json", action="store_true", help=_JSON)
    add("--out", metavar="DIR", help="also write the report and tables there")


def _compare(options: argparse.Namespace) -> int:
    return _print_result(tonebench.compare(*options.runs, out=options.out), options)


def _run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("notebook", help="a name from `tonebench list notebooks`, or an .ipynb file")
    add("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="a parameter")
    add(
        "--params",
        metavar="YAML_OR_JSON",
        help="parameters, as a file or in place; a list of sets, or a grid, runs a batch",
    )
    add("--scheduler", help=_SCHEDULER)
    add("--out", metavar="DIR", help=f"{_OUT}; for a batch, the folder of its runs")


def _run(options: argparse.Namespace) -> int:
    from tonebench.report.parameters import read_parameters
    from tonebench.runs import Batch, run_notebook

    if options.scheduler:
        options.p.append(("scheduler", options.scheduler))
    overrides = {}
    for name, value in options.p:
        if name in overrides:
            raise InputError(f"-p {name} is given twice. Write a list as one value: a,b.")
        overrides[name] = value
    from_file = read_parameters(options.params) if options.params else {}
    if isinstance(from_file, dict):
        from_file |= overrides
    else:
        from_file = [parameters | overrides for parameters in from_file]
    outcomes = run_notebook(options.notebook, from_file, None, options.out)
    if not isinstance(outcomes, Batch):
        _print_report(outcomes)
        return 0

    status = 0
    for number, outcome in enumerate(outcomes, 1):
        if isinstance(outcome, Exception):
            print(f"Run {number} failed: {first_line(outcome)}.")
            status = max(status, 2 if isinstance(outcome, InputError) else 3)
        else:
            print(f"Run {number}: {outcome.folder}{os.sep}report.html")
    print(f"\n{outcomes}")
    return status


def _publish(options: argparse.Namespace) -> int:
    print(f"Index: {tonebench.publish(options.folder)}")
    return 0


def _list(options: argparse.Namespace) -> int:
    states = {True: " (present)", False: " (not found)", None: ""}
    for kind in [options.kind] if options.kind else _LISTS:
        print(f"{kind.capitalize()}:")
        for row in tonebench.available(kind).to_dict("records"):
            print(f"  {row['name']}{states[row.get('present')]}\n      {row['description']}")
    return 0
