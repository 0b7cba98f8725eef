"""Builds HTML as a tree, so that no text of a snapshot can become markup."""

from xml.etree.ElementTree import Element

Child = Element | str


def tag(name: str, /, *children: Child, **attributes: object) -> Element:
    """`name` may carry classes, as in `p.note`. In attribute names `_` stands for `-`."""
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else str(value)
        element.set(key.replace("_", "-"), text)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element
