"""Give results a rich display in notebooks, without their knowing how it is drawn."""

from pkgutil import resolve_name

# Looked up by name, since `report` imports the results and importing it here would make a cycle.
RENDERER = "keras_dnn.report.notebook:html"


class NotebookDisplay:
    """A base class for results that a notebook shows as HTML."""

    def _repr_html_(self) -> str:
        return str(resolve_name(RENDERER)(self))
