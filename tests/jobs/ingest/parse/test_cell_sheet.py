import pytest


def test_a_sheet_as_a_spreadsheet_saves_it(load_files):
    sheet = (
        "Cells on test\r\n\r\nCell ID;Nominal capacity (mAh);Chemistry;Protocol;End of life (%);Retired\r\n"
        ' 007 ;1100,5;nmc.;"1C;\r\nthen 2C";70;\r\nZelle-ä;2.500,0;LFP;;;yes\r\nTotal;3600,5\r\n'
    )
    cells = load_files({"CELLS.CSV": sheet.encode("cp1252")}).cells

    assert list(cells) == ["007", "Zelle-ä"]
    assert [cells["007"][name] for name in ("chemistry", "protocol", "state")] == ["NMC", "1C; then 2C", "active"]
    assert [cells["007"][name] for name in ("nominal_capacity_ah", "eol_threshold")] == pytest.approx([1.1005, 0.7])
    assert [cells["Zelle-ä"][name] for name in ("nominal_capacity_ah", "state", "soh_basis")] == [
        2.5,
        "retired",
        "none",
    ]


def test_a_bad_value_is_reported_and_costs_only_itself(load_files):
    loaded = load_files({"cells.csv": "cell_id,nominal_capacity_ah,lot\na,ca. 1.1,L1\nb,2,L2\n"})

    assert [(cell["nominal_capacity_ah"], cell["lot"]) for cell in loaded.cells.values()] == [(None, "L1"), (2, "L2")]
    assert "line 2" in loaded.findings["declaration_unusable"]["detail"]


def test_two_rows_that_disagree_are_both_disbelieved(load_files):
    loaded = load_files({"cells.csv": "cell_id,nominal_capacity_ah\na,1.1\na,2.2\n"})

    assert loaded.cells["a"]["nominal_capacity_ah"] is None
    assert "both 1.1 and 2.2" in loaded.findings["cell_declared_twice"]["detail"]


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("nominal_capacity_ah,lot\n1.1,a\n", "`cell_id`"),
        ("cell_id,capacity\na,1100\n", "names no unit"),
        ('cell_id,nominal_capacity_mah\na,"1,100"\n', "ingest.decimal_mark"),
        ("cell_id,channel,from\na,ch1,01/02/2024\n", "ingest.date_order"),
    ],
)
def test_a_doubtful_sheet_is_refused(load_files, sheet, cause):
    assert cause in load_files({"cells.csv": sheet}).refusal


def test_a_setting_settles_the_decimal_mark(load_files):
    loaded = load_files({"cells.csv": 'cell_id,nominal_capacity_mah\na,"1,100"\n'}, decimal_mark="point")

    assert loaded.cells["a"]["nominal_capacity_ah"] == pytest.approx(1.1)


def test_conditions_failures_and_places_are_declared_as_people_type_them(load_files):
    sheet = (
        "cell_id,Charge rate (C),discharge_c_rate,DOD,mean_soc,EOL,state,failure_mode,cycler,channel\n"
        "a,C/2,2C,80,0.5,70 % SOH,Failed,short circuit,Arbin 1,07\n"
    )
    cell = load_files({"cells.csv": sheet}).cells["a"]

    numbers = ("charge_c_rate", "discharge_c_rate", "depth_of_discharge", "mean_soc", "eol_threshold")
    assert [cell[name] for name in numbers] == pytest.approx([0.5, 2, 0.8, 0.5, 0.7])
    words = [cell[name] for name in ("state", "failure_mode", "cycler", "channel")]
    assert words == ["failed", "short circuit", "Arbin 1", "07"]
