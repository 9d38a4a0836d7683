# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""No file of the driver includes a header from a layer above its own."""

import os
import re
from pathlib import Path

import pytest

from lab import host
from lab.build import modules

# The layer that each file in the root belongs to
ROOT = {"ipoib_main.c": "admin", "ipoib.h": "netdev", "ipoib_cm.c": "cm",
        "ipoib_multicast.c": "sa", "ipoib_ib.c": "ud", "ipoib_verbs.c": "queue"}

# The rest of ud/ belongs to a back end, and is reached only through its operations.
UD_INTERFACE = {"ud/ud.h", "ud/ah.h", "ud/accel.h"}

# The layers and single headers that each layer may include, besides its own
ALLOWED = {
    "admin": {"netdev", "cm", "sa", *UD_INTERFACE, "queue", "lib"},
    "netdev": {"cm", "sa", *UD_INTERFACE, "queue", "lib"},
    "cm": {"sa", *UD_INTERFACE, "queue", "lib"},
    "sa": {*UD_INTERFACE, "lib"},
    "ud": {"queue", "lib"},
    "queue": {"lib"},
    "lib": set(),
}


def layer(name):
    return ROOT.get(name, name.partition("/")[0])


def forbidden(name, text):
    """The headers of the driver that this file must not include."""
    allowed = {layer(name), *ALLOWED[layer(name)]}
    if name in UD_INTERFACE:
        allowed = ALLOWED["sa"]
    included = re.findall(r'^\s*#\s*include\s*(["<])(.*?)[">]', text, re.M)
    # The checkout is on the include path, so angle brackets reach it too.
    own = [os.path.normpath(header) for quote, header in included
           if quote == '"' or (host.CHECKOUT / header).exists()]
    return [header for header in own if not {header, layer(header)} & allowed]


def test_no_include_points_upwards():
    files = {str(file.relative_to(host.CHECKOUT)): file.read_text()
             for file in modules.sources(host.CHECKOUT) if file.suffix}

    assert {name for name in files if Path(name).name == name} == set(ROOT)
    assert {layer(name) for name in files} == set(ALLOWED)
    assert [f"{name} includes {header}" for name, text in files.items()
            for header in forbidden(name, text)] == []


@pytest.mark.parametrize("name, header", [
    ("lib/task.c", '"queue/cq.h"'), ("ipoib_cm.c", '"ipoib.h"'), ("sa/path.c", '"ud/qp.h"'),
    ("ud/ud.h", '"queue/cq.h"'), ("queue/cq.c", '"../ud/ud.h"'), ("ud/send.c", "<sa/path.h>"),
    ("lib/task.c", '"lib/../cm/cm.h"')])
def test_an_upward_include_is_caught(name, header):
    assert forbidden(name, f"#include {header}\n")
