import duckdb

from fadecast.jobs.cli.demo import NEAREST_END_OF_LIFE_QUERY


def test_the_cells_nearest_end_of_life_are_those_still_running():
    database = duckdb.connect()
    database.execute("""
        create table cell_status as select * from (values
            ('ended', 600, 0.78, 0, 0, 0, date '2026-11-03'),
            ('later', 100, 0.97, 400, 500, 600, date '2027-04-01'),
            ('soon', 500, 0.82, 20, 30, 40, date '2027-01-09')
        ) as rows (cell_id, origin_cycle, soh, rul_cycles_p10, rul_cycles_p50, rul_cycles_p90, eol_date_p50)
    """)

    assert [row[0] for row in database.sql(NEAREST_END_OF_LIFE_QUERY).fetchall()] == ["soon", "later"]
