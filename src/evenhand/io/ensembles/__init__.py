"""Reading and writing ensembles in other tools' formats."""
