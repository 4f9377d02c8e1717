"""Phase 5: puts the results into the lake. Start at `write.py`.

Samples are too many to pass through the driver. So the tasks that read files (`file_task`) and build cells
(`cell_task`) write their rows into new Parquet files (`data_files`), and `write` makes those part of the lake.
"""
