"""What `compare` and `scale` print of runs that were made elsewhere."""

from learnlab.config.plans import UNNAMED
from learnlab.report import imported_text, remarks, scaling_text
from learnlab.report.terminal.results import print_paragraphs, print_table
from learnlab.studies.imported.folder import ImportedFolder


def print_imported(folder: ImportedFolder) -> None:
    record, tables = folder.record(), folder.tables()
    method = [imported_text.on_intervals(record)]
    warnings = list(imported_text.on_unknowns(record, tables))
    answers: list[list[str]] = []
    if record.command == "compare":
        for workload, rows in tables["comparison"].groupby("workload", sort=False):
            if workload != UNNAMED:
                print(f"\nWorkload {workload}")
            shown = imported_text.verdict_cells(rows).map(lambda cell: cell.text)
            print_table(list(shown.columns), shown.to_numpy().tolist())
            print(remarks.on_rank(rows, record.reference))
    else:
        speedups = imported_text.speedups_of(tables)
        shown = scaling_text.cells(speedups)
        print_table(list(shown.columns), shown.to_numpy().tolist())
        method.append(scaling_text.on_ratio(speedups.scaling))
        warnings += scaling_text.on_bounds(speedups, "Add longer or shorter runs of the reference.")
        answers = [
            list(imported_text.on_lengths(tables["length_trends"])),
            list(scaling_text.answers(speedups, record.reference)),
        ]
    print_paragraphs(method, *answers, [f"Warning: {text}" for text in warnings])
    print(f"\n{'Comparison' if record.command == 'compare' else 'Scaling'} folder: {folder.path}")
