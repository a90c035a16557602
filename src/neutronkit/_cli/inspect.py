"""`neutronkit inspect`: what a model file holds and needs."""

from neutronkit._cli import options
from neutronkit._cli.budgets import Budgets
from neutronkit._cli.outcome import Outcome
from neutronkit._files import atomic_write


def command(
    file: options.File,
    html: options.Html = None,
    max_ram: options.MaxRam = None,
    max_flash: options.MaxFlash = None,
    strict: options.Strict = False,
) -> Outcome:
    """Show a model's inputs, partitions and memory, and where it runs.

    It also reads files from NXP's converter.

    \b
    Example:
      neutronkit inspect model.pte --max-ram 256K --html report.html
    """
    from neutronkit._report.describe import describe_file

    budgets = Budgets.parse(max_ram, max_flash, None, strict)
    options.check_destinations([html], [file])
    description = describe_file(file)
    if html is not None:
        from neutronkit._report.page import render_page

        atomic_write(html, render_page(file.name, description))
    sections = [description.summary(), *description.details()]
    return Outcome(description.to_dict(), sections, list(budgets.broken(description)))
