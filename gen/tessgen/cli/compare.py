"""`tessgen compare`."""

import argparse
import json
import sys
from pathlib import Path

from tessgen.reading import inputs, project
from tessrun.errors import AdmissionError

from . import array_names, flags, options
from .files import read_arrays
from .outputs import Output, write_whole

_EXAMPLES = """\
model_mpk.tar.gz dump.bin onnx_outputs.npz --recipe yolov8
model_mpk.tar.gz --inputs mla_input.bin onnx_inputs.npz --recipe yolov8 --html report.html"""


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "compare", compare, _EXAMPLES)
    parser.add_argument("spec", metavar="PACK", type=Path, help="its archive, its folder or its manifest")
    parser.add_argument(
        "inputs",
        metavar="FILE",
        type=Path,
        nargs="+",
        help="the dump, as the MLA's buffers or one for each head; and last, an .npz of the expected tensors",
    )
    parser.add_argument(
        "--inputs", dest="of_inputs", action="store_true", help="the dump is of the MLA's inputs"
    )
    parser.add_argument("--stage", metavar="N", type=int, help="which MLA plugin of several, from 0")
    parser.add_argument(
        "--steps",
        metavar="S",
        type=float,
        help="a hard limit on the RMS error; with none, a greater error than 3 may be close",
    )
    parser.add_argument("--json", action="store_true", help="print the findings for a program to read")
    parser.add_argument("--html", metavar="FILE", type=Output, help="also write a page with pictures")
    flags.add(parser)


def compare(arguments: argparse.Namespace) -> int:
    """Compare a dump of the MLA's buffers with the expected tensors, and say why they differ."""
    from tessgen.tools import compare as tool
    from tessgen.tools.compare import answers, dump, page, report, sides
    from tessgen.tools.compare.expected import Named

    *dumps, expected = arguments.inputs
    if not dumps or expected.suffix.lower() not in (".npz", ".npy"):
        raise AdmissionError(
            f"the last file is {expected}. Give the dump, and then the expected tensors as .npz or .npy."
        )
    if not 0 <= (arguments.steps or 0) <= 1e6:
        raise AdmissionError(f"--steps is {arguments.steps}; give a number from 0 to a million.")
    read = project.read(arguments.spec, "compared")
    if read.pack is None:
        raise AdmissionError(f"{arguments.spec} is a spec file, which has no MLA. Give a model pack.")
    number = options.stage_number(read.pack, arguments.stage, arguments.of_inputs)
    stage, model, refusal = read.pack.stages[number], read, None
    try:
        model = _described(arguments) or read
    except AdmissionError as error:  # a pack that its recipe does not fit may be the very trouble
        refusal = error

    files = [each for path in dumps for each in read_arrays(path)]
    ordered = (array_names.for_mla_inputs if arguments.of_inputs else array_names.for_post)(stage, files)
    check = dump.check_inputs if arguments.of_inputs else dump.check_outputs
    check(stage, [each.outline.nbytes for each in ordered])
    find = dump.of_inputs if arguments.of_inputs else dump.of_outputs
    tensors = find(stage, read.plans, [each.array for each in ordered])
    arrays = [
        Named(x.key or expected.stem, x.outline, x.read) for x in read_arrays(expected, among_others=True)
    ]
    standards = sides.of_inputs(model, number) if arguments.of_inputs else sides.of_outputs
    findings = tool.compare(tensors, arrays, standards, arguments.steps)

    is_last = not arguments.of_inputs and stage is read.pack.stages[-1]
    found = report.facts(findings, answers.facts(model, findings) if is_last else None)
    if refusal and (arguments.of_inputs or found["verdict"] != tool.WRONG):
        raise refusal
    if refusal:
        print(f"tessgen: warning: the answers are not compared: {refusal}", file=sys.stderr)
    if arguments.html:
        html = page.of(arguments.spec.name, findings, found, arguments.of_inputs)
        write_whole({arguments.html: html.encode(errors="replace")})
    print(json.dumps(found, indent=2) if arguments.json else report.as_text(found))
    return int(found["verdict"] == tool.WRONG)


def _described(arguments: argparse.Namespace) -> project.Project | None:
    """The model as the flags describe it, if they do."""
    # With no format, the frames may have been YUV.
    format = arguments.format or ("nv12" if arguments.recipe or arguments.matrix else None)
    stated = flags.stated(argparse.Namespace(**vars(arguments) | {"format": format}))
    if not any(stated.values()):
        return None
    return project.read(
        arguments.spec, "compared", inputs.options_of(stated | {"nchw": False, "reverse": False})
    )
