import typer

from archivetool.cli.training import chain_lines, segmentation, watermarks

command = typer.Typer(help="Train a model, or fine-tune a shipped one.", no_args_is_help=True)

for subcommand in (
    chain_lines.chain_lines,
    chain_lines.chain_line_classifier,
    chain_lines.chainlinenet,
    watermarks.watermarks,
    segmentation.ink,
    segmentation.layout,
    segmentation.dcgan,
):
    command.command()(subcommand)
