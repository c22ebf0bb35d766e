"""Small tables with a header, read as people and their programs save them."""

from sim_engine.tables.numbers import NumberTable
from sim_engine.tables.reading import as_name, read_cells, read_columns
