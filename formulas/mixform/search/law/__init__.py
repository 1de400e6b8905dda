"""The law grammar: a reference strength times named factors, or plus named terms."""
