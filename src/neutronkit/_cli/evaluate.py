"""`neutronkit evaluate`: a model file's accuracy, and its error against the float model."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from neutronkit._cli import options
from neutronkit._cli.outcome import Outcome
from neutronkit._cli.progress import progress
from neutronkit._errors import Error
from neutronkit._files import atomic_write
from neutronkit._report.text import Section

if TYPE_CHECKING:
    from neutronkit._cli.against import FloatModel
    from neutronkit._cli.scoring import Classifier


def command(
    file: options.File,
    data: Annotated[
        Path,
        Option(
            "--data",
            metavar="DATA",
            help="A .npz file with labels, a folder with a sub-folder for each class, or a .npy.",
        ),
    ],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Labels kept apart: y.npy or data.npz:y_test.")
    ] = None,
    classes: options.Classes = None,
    label_offset: Annotated[
        int, Option(metavar="N", help="Add this to each label: 1 for a background class at 0.")
    ] = 0,
    output_index: Annotated[
        int, Option(min=0, metavar="N", help="The output that has the classes' scores.")
    ] = 0,
    samples: Annotated[
        int | None, Option(min=1, metavar="N", help="Use only this many, from all over the set.")
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="MODEL", help="Compare with the float model, named as for export."),
    ] = None,
    weights: options.Weights = None,
    html: options.Html = None,
    mean: options.Mean = None,
    std: options.Std = None,
    pixel_range: options.PixelRange = None,
    resize: options.Resize = None,
    crop_fraction: options.CropFraction = None,
    bgr: options.Bgr = False,
) -> Outcome:
    """Measure accuracy on a labelled set, and the error of each layer.

    Images are prepared as they were for `neutronkit export`, unless options say otherwise. With
    --against, the data needs no labels.

    \b
    Example:
      neutronkit evaluate model.tflite --data test.npz
      neutronkit evaluate model.pte --data photos --against model.py:Net --weights net.pth
    """
    from neutronkit._cli.model_file import ModelFile
    from neutronkit._cli.scoring import Classifier
    from neutronkit._data.dataset import open_dataset
    from neutronkit._data.labels import read_class_names, read_labels

    if weights is not None and against is None:
        raise Error("--weights are for the float model of --against, which is not given")
    options.check_destinations([html], [file, data, labels, classes, weights])
    given = options.preprocessing(mean, std, pixel_range, resize, crop_fraction, bgr)
    opened = ModelFile(file)
    dataset = open_dataset(data, opened.model.inputs, opened.preprocessing(given))
    indices = dataset.spread(samples)
    classifier = Classifier(opened.model.outputs, output_index, dataset)
    try:
        truth = read_labels(labels) if labels else dataset.read_labels()
        if truth is not None:
            names = read_class_names(classes) if classes else None
            classifier.expect(truth, indices, names, opened.class_names, label_offset)
        elif against is None:
            raise Error(
                f"{data}: expected labels: an array 'labels' in a .npz file, a sub-folder for each "
                "class, or --labels. Without any, --against compares with the float model"
            )
    except Error as error:
        if against is None or labels or classes:
            raise
        opened.warn(f"the data's labels are not used: {error}")
    reference = None
    if against is not None:
        with progress("Loading"):
            from neutronkit._cli.against import FloatModel

            runs = math.ceil(len(indices) / dataset.samples_per_run)
            reference = FloatModel(against, weights, opened, runs)

    for chunk, outputs in opened.run(dataset, indices):
        classifier.add("file", outputs, chunk)
        if reference is not None:
            classifier.add("float", reference.compare(chunk.inputs, outputs), chunk)

    outcome = _outcome(dataset.summary(indices), classifier, reference)
    if html is not None:
        from neutronkit._report.describe import describe_file
        from neutronkit._report.page import render_page

        comparison, accuracy = (
            reference.comparison if reference else None,
            classifier.accuracy("file"),
        )
        description, summary = describe_file(file), outcome.sections[:1]
        page = render_page(file.name, description, opened.warnings, comparison, accuracy, summary)
        atomic_write(html, page)
    return outcome


def _outcome(used: str, classifier: "Classifier", reference: "FloatModel | None") -> Outcome:
    from neutronkit._report.findings import format_score

    data: dict[str, Any] = {"data": used}
    rows: list[Sequence[str]] = [("Data", used)]
    sections = []
    if accuracy := classifier.accuracy("file"):
        data |= accuracy.to_dict()
        rows.append(("Correct", str(accuracy)))
        sections.append(accuracy.section())
    if float_accuracy := classifier.accuracy("float"):
        data["float_correct"] = float_accuracy.correct
        rows.append(("Correct in float", str(float_accuracy)))
    if agreement := classifier.agreement("file", "float"):
        data["agreement"] = agreement[0] / agreement[1]
        rows.append(("Same class as float", format_score(*agreement)))
    if reference is not None:
        data |= reference.comparison.to_dict()
        sections.append(reference.comparison.output_section())
        sections += [reference.comparison.layer_section()] if reference.comparison.layers else []
    return Outcome(data, [Section("Evaluation", rows), *sections])
