"""`neutronkit firmware`: C sources for a board, with a self-test."""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from neutronkit._cli.outcome import Outcome
from neutronkit._errors import Error
from neutronkit._files import read_model_file
from neutronkit._report.text import Section, format_bytes

if TYPE_CHECKING:
    from neutronkit._firmware.model import DirectModel, ExecuTorchModel
    from neutronkit._firmware.project import Project
    from neutronkit._firmware.qemu import Measurement

_RUNS_ON = {
    "neutronkit": "the CPU, through neutronkit's software driver",
    "nxp": "the NPU, through NXP's driver",
}


class Form(enum.StrEnum):
    DIRECT = "direct"
    EXECUTORCH = "executorch"


class Board(enum.StrEnum):
    QEMU = "qemu"


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A .pte or an int8 .tflite file.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the project.")
    ],
    name: Annotated[
        str | None,
        Option(
            "--name", metavar="NAME", help="Start symbols with nk_NAME. Default: the file's name."
        ),
    ] = None,
    form: Annotated[
        Form | None,
        Option(help="Default: direct if the model is one partition, otherwise executorch."),
    ] = None,
    run: Annotated[
        Board | None,
        Option(help="Build the direct form, test it on an emulated Cortex-M33, and measure it."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Overwrite files in DIR that were edited or are not ours.")
    ] = False,
) -> Outcome:
    """Write C sources and a CMake project for a board, with a self-test.

    \b
    Example:
      neutronkit firmware model.pte -o firmware --run qemu
    """
    from neutronkit._firmware import qemu
    from neutronkit._firmware.folder import write_folder
    from neutronkit._firmware.model import DirectModel
    from neutronkit._firmware.project import make_project

    if run and form == Form.EXECUTORCH:
        raise Error("--run qemu builds the direct form only; leave out --form executorch")
    contents = read_model_file(file)
    try:
        model = _read_model(contents, Form.DIRECT if run else form)
        if run and isinstance(model, DirectModel):
            qemu.check_model_fits(model)
        project = make_project(model, file.stem if name is None else name)
    except Error as error:
        raise Error(f"{file}: {error}") from None
    if run:
        qemu.check_tools()
    write_folder(output, project.files, force=force)
    return _outcome(project, output, qemu.run_on_qemu(project, output) if run else None)


def _outcome(project: "Project", folder: Path, measured: "Measurement | None") -> Outcome:
    from neutronkit._firmware.footprint import direct_footprint, executorch_footprint
    from neutronkit._firmware.kernel_selection import kernels_used
    from neutronkit._firmware.model import DirectModel

    model = project.model
    if isinstance(model, DirectModel):
        form, operators = Form.DIRECT, []
        footprint = measured.footprint if measured else direct_footprint(model)
    else:
        form, operators = Form.EXECUTORCH, sorted(set(model.method.operators))
        footprint = executorch_footprint(model)
    driver = "neutronkit" if model.is_open else "nxp"
    data: dict[str, object] = {
        "folder": str(folder),
        "prefix": project.prefix,
        "form": form,
        "driver": driver,
        "kernels": kernels_used(model.open_microcodes),
        "operators": operators,
        "tolerance": project.self_test.tolerance,
    }
    rows = [
        ("Header", str(folder / f"{project.prefix}.h")),
        ("Form", form),
        ("Runs on", _RUNS_ON[driver]),
    ]
    if operators:
        rows.append(("CPU kernels", ", ".join(operators)))
    if measured:
        verdict, count = "failed" if measured.failure else "passed", measured.instructions
        data |= {"self_test": verdict, "instructions": count, "image": str(measured.image)}
        rows += [("Image", str(measured.image)), ("Self-test", f"{verdict} on QEMU's Cortex-M33")]
        if count:
            rows.append(("Instructions", f"{count:,} for one inference (not cycles)"))
    notes = [f"{folder / 'README.md'} says how to build it."]
    if not project.self_test.has_expectations:
        notes.append("The file has no export record, so the self-test has no expected output.")

    memory = []
    for key, title, parts in (("flash", "Flash", footprint.flash), ("ram", "RAM", footprint.ram)):
        data |= {f"{key}_bytes": sum(parts.values()), key: parts}
        memory.append((title, format_bytes(sum(parts.values())), "total"))
        memory += [("", format_bytes(nbytes), part) for part, nbytes in parts.items()]
    sections = [
        Section("Firmware", rows, notes=notes),
        Section(
            f"Memory, {'measured' if measured else 'predicted'}",
            memory,
            notes=[f"Not counted: {footprint.left_out}."],
        ),
    ]
    return Outcome(data, sections, [measured.failure] if measured and measured.failure else [])


def _read_model(contents: bytes, form: Form | None) -> "DirectModel | ExecuTorchModel":
    from neutronkit._firmware import model

    if form != Form.EXECUTORCH:
        try:
            return model.direct_model(contents)
        except model.NotDirectError:
            if form == Form.DIRECT:
                raise
    return model.executorch_model(contents)
