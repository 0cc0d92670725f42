import csv
import io

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tonebench.tables import from_csv, read_table, to_csv

COLUMNS = {"id": ["key"]}
CELLS = st.text("ab01é好,;\t|\"\n =+-@'", min_size=1, max_size=8).filter(lambda t: t == t.strip())


@given(st.lists(CELLS | st.sampled_from(["NA", "007", "=1+1"]), min_size=1, max_size=5))
def test_written_text_is_never_a_formula_and_reads_back_exactly(tmp_path_factory, texts):
    frame = pd.DataFrame({"id": texts, "p_x": -1 / 3})
    path = tmp_path_factory.mktemp("table") / "out.csv"
    path.write_bytes(to_csv(frame))
    written = list(csv.reader(io.StringIO(path.read_bytes().decode(), newline="")))[1:]
    assert not any(row[0].startswith(("=", "+", "-", "@")) for row in written)
    pd.testing.assert_frame_equal(from_csv(path, "p_x".__eq__), frame, check_exact=True)
    assert read_table(path, COLUMNS).rows["id"].tolist() == texts
