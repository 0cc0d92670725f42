"""Draw the committed reports again from their results.json, and write their index.

python -m benchmarks.reports
"""

import tonebench
from tonebench.about import CHECKOUT
from tonebench.records import read_record
from tonebench.report import page

if __name__ == "__main__":
    assert CHECKOUT
    reports = CHECKOUT / "reports"
    for folder in [*reports.glob("crema-d-*"), *reports.glob("ravdess-*")]:
        result = tonebench.Result(read_record(folder))
        blocks = [result._repr_html_() or "", result.details().html]
        (folder / "report.html").write_bytes(page.page(result._report.title, blocks))
    tonebench.publish(reports)
