description: Web orders. A new column is taken in; a lost or retyped one holds its file.
drift: {added: evolve, dropped: hold, retyped: hold}
