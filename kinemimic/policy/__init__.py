"""Policy files of every kind, behind one loader."""
