"""CSV output, shared by the command line and the web server."""

import pandas as pd


def to_csv(table: pd.DataFrame) -> str:
    """Format `table` as CSV, escaping text that a spreadsheet would evaluate as a formula."""
    text = table.select_dtypes(object).replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    return table.assign(**{column: text[column] for column in text.columns}).to_csv(
        index=False, lineterminator="\n"
    )
