# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The options, markers and fixtures of the tests: see Documentation/contributing/lab.md."""

import contextlib
import functools

import pytest

from lab import host
from lab.build import kernels
from lab.build.image import Image
from lab.net import cards, driver
from lab.net.fabric import PROFILES
from lab.rig import Boot, Rig
from lab.two_guests import TwoGuests
from lab.vm import coverage

NODES = ("a", "b", "c")
LONGEST_GROUPS = ("debug-icount", "6.12-icount", "debug", "debug-cards-iommu", "6.12", "6.12-pair",
                  "6.12-cards-iommu", "compare")


def pytest_addoption(parser):
    parser.addoption("--driver", choices=driver.NAMES, default="ours")
    parser.addoption("--kernel", type=kernels.choice,
                     help="a name or a built tree's path; debug, or 6.12 for light scenarios")
    parser.addoption("--profile", choices=PROFILES, help="mlx4 unless it is given")
    parser.addoption("--card", choices=cards.NAMES, help="in place of software HCAs")
    parser.addoption("--iommu", choices=cards.IOMMU_SETTINGS, help="for the cards")
    parser.addoption("--cpus", type=int, default=0, help="of the guests that have icount")
    parser.addoption("--boot-args", default="", help="more of the kernel's command line")
    parser.addoption("--scan-each", action="store_true",
                     help="run kmemleak after every scenario, not only after a guest's last")
    parser.addoption("--coverage", type=float, metavar="PERCENT",
                     help="report the driver's line coverage on the debug kernel; fail below this")
    parser.addoption("--seed", type=int, default=1, help="of the soak")
    parser.addoption("--minutes", type=float, default=0, help="of the soak, at least")
    parser.addoption("--actions", type=int, default=1, help="of the soak, at least")


COVERAGE = pytest.StashKey[coverage.Coverage]()


def pytest_configure(config):
    if config.getoption("card") and config.getoption("profile"):
        raise pytest.UsageError("PROFILE asks for software HCAs, and CARD for cards: set only one")
    if config.getoption("iommu") == "strict" and not config.getoption("card"):
        raise pytest.UsageError("only a card can be behind the IOMMU: set CARD too")
    if (own := _own_kernel(config)) and (card := config.getoption("card")):
        try:
            own.require(cards.MODELS[card].provider, f"CARD={card}")
        except host.LabError as error:
            raise pytest.UsageError(str(error)) from None
    if config.getoption("coverage") is not None:
        config.stash[COVERAGE] = coverage.Coverage()


def pytest_sessionfinish(session):
    measured = session.config.stash.get(COVERAGE, None)
    if measured and hasattr(session.config, "workeroutput"):
        session.config.workeroutput["coverage"] = dict(measured.lines)
    elif measured and measured.percent < session.config.getoption("coverage"):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def pytest_testnodedown(node):
    if COVERAGE in node.config.stash:
        node.config.stash[COVERAGE].merge(getattr(node, "workeroutput", {}).get("coverage", {}))


def pytest_terminal_summary(terminalreporter, config):
    if COVERAGE in config.stash:
        terminalreporter.section("line coverage")
        terminalreporter.write_line("\n".join(config.stash[COVERAGE].report()))


def _setting(item, name):
    """A scenario's marker overrides the command line."""
    marker = item.get_closest_marker(name)
    return marker.args[0] if marker else item.config.getoption(name)


def _own_kernel(config):
    name = config.getoption("kernel") or ""
    return kernels.get(name) if kernels.is_own(name) else None


def _kernel(item):
    # Scenarios ask for Debian's 6.12 because it is fast and has a distribution's features.
    if _own_kernel(item.config) and _setting(item, "kernel") == "6.12":
        return item.config.getoption("kernel")
    light = item.get_closest_marker("light")
    if light and not any(item.name.endswith(f"[{case}]") for case in light.kwargs.get("but", ())):
        return _setting(item, "kernel") or "6.12"
    return _setting(item, "kernel") or "debug"


def _parameter(item, name, default):
    return item.callspec.params.get(name, default) if hasattr(item, "callspec") else default


def _card(item):
    """Only a scenario with a subnet can have one."""
    wanted = "card" in item.fixturenames
    return _parameter(item, "card", item.config.getoption("card")) if wanted else None


def _boot(item):
    has_cards = bool(_card(item))
    iommu = has_cards and _setting(item, "iommu") == "strict"
    arguments = {*item.config.getoption("boot_args").split(), *_setting(item, "boot_args").split()}
    icount = bool(item.get_closest_marker("icount"))
    cpus = max(_marked([item], "cpus"), default=item.config.getoption("cpus") * icount)
    return Boot(_kernel(item), icount, tuple(sorted(arguments)),
                bool(item.get_closest_marker("admin_tools")), thrifty=True, cards=has_cards,
                iommu=iommu, cpus=cpus)


def _needs_guest(item):
    wanted = "rig" in item.fixturenames or _needs_pair(item)
    return wanted and not item.get_closest_marker("skip")


def _needs_pair(item):
    return "two_guests" in item.fixturenames


def _marked(items, marker):
    return {name for item in items for each in item.iter_markers(marker) for name in each.args}


def _modules(item):
    far = _parameter(item, "far_driver", "stock")
    return {*_marked([item], "modules"), "ibfabric", *driver.modules(_setting(item, "driver")),
            *driver.modules(far)}


def _group(item):
    """Tests that can share guests go to one worker."""
    if not _needs_guest(item):
        return item.path.stem.removeprefix("test_")
    boot = _boot(item)
    return "-".join([boot.kernel, *["icount"] * boot.icount, *["admin"] * boot.admin_tools,
                     *["pair"] * _needs_pair(item), *["cards"] * boot.cards,
                     *["iommu"] * boot.iommu, *["smp"] * bool(boot.cpus), *boot.arguments])


def _place(item):
    """The guests that have the most to do go first, so that the workers finish together."""
    group = _group(item)
    rank = LONGEST_GROUPS.index(group) if group in LONGEST_GROUPS else len(LONGEST_GROUPS)
    return rank, not _needs_guest(item), group


def _allow_for_stock(item):
    if item.get_closest_marker("ours_only"):
        item.add_marker(pytest.mark.skip(reason="the stock driver has no such feature"))
    if marker := item.get_closest_marker("stock_falls_short"):
        item.add_marker(pytest.mark.xfail(reason=f"the stock driver {marker.args[0]}"))


def _why_not_on(card, item):
    if item.get_closest_marker("plain_verbs") and cards.MODELS[card].accelerated:
        return "it is about datagram queues, which the provider keeps on the accelerated path"
    if marker := item.get_closest_marker("not_on_card"):
        return marker.args[0] if card in marker.kwargs.get("only", [card]) else None
    if _card(item) != card:
        return "it is about another card" if _card(item) else None
    if _parameter(item, "profile", cards.MODELS[card].profile) != cards.MODELS[card].profile:
        return "it is about a software HCA of another profile"
    return None


def _why_not_with(own, item):
    if _kernel(item) != own.name or item.get_closest_marker("kernel") and not _needs_guest(item):
        return "it is about another kernel"
    wanted = _marked([item], "kernel_modules")
    if card := _card(item):
        wanted.add(cards.MODELS[card].provider)
    lacks = [*(wanted - own.module_names),
             *(f"CONFIG_{name}" for name in _marked([item], "kernel_config") if not own.has(name))]
    return f"the kernel lacks {', '.join(sorted(lacks))}" if lacks else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if (card := config.getoption("card")) and (reason := _why_not_on(card, item)):
            item.add_marker(pytest.mark.skip(reason=reason))
        elif (own := _own_kernel(config)) and (reason := _why_not_with(own, item)):
            item.add_marker(pytest.mark.skip(reason=reason))
        for marker in item.iter_markers("fault"):
            item.extra_keyword_matches.update(marker.args)
        if _parameter(item, "card", None) or _parameter(item, "profile", None):
            item.add_marker(pytest.mark.own_hca)
        item.add_marker(pytest.mark.xdist_group(_group(item)))
        if _setting(item, "driver") == "stock":
            _allow_for_stock(item)
    items.sort(key=_place)


class Rigs:
    """Keeps one guest or one pair at a time, for as long as the scenarios agree on how it boots."""

    def __init__(self, items, measured):
        self.coverage = measured
        self.items = [item for item in items if _needs_guest(item)]
        self.current = None
        self._pair = None
        self._last = {_group(item): item for item in self.items}
        self._image = functools.cache(self._build_image)

    def _build_image(self, kernel, admin_tools, has_cards, pair=False):
        items = [item for item in self.items
                 if (_boot(item).kernel, _needs_pair(item)) == (kernel, pair)]
        counted = self.coverage and kernel == "debug" and not pair
        return Image(kernels.get(kernel), sorted(set().union(*map(_modules, items))), admin_tools,
                     cards=has_cards, kernel_modules=sorted(_marked(items, "kernel_modules")),
                     driver_options=[coverage.BUILD_OPTION] if counted else [])

    def get(self, boot):
        rig = self.current
        if not (rig and rig.boot == boot and rig.reusable and rig.guest.machine.alive):
            self.close()
            self.current = Rig(self._image(boot.kernel, boot.admin_tools, boot.cards), boot)
        return self.current

    def get_pair(self, boot):
        if not (self._pair and self._pair.boot == boot and self._pair.alive):
            self.close()
            image = self._image(boot.kernel, boot.admin_tools, boot.cards, True)
            self._pair = TwoGuests(image, boot)
        return self._pair

    def is_last_on_guest(self, item):
        return item is self._last[_group(item)]

    def close(self):
        rig, pair = self.current, self._pair
        self.current = self._pair = None
        if pair:
            pair.close()
        if rig:
            with contextlib.closing(rig.guest):
                if self.coverage and rig.guest.machine.alive:
                    self.coverage.collect(rig.guest)


EVIDENCE = pytest.StashKey[dict]()
RIG = pytest.StashKey[Rig]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(cards.NotOnCard):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, f"Skipped: {call.excinfo.value}")
    if report.failed and RIG in item.stash:
        report.sections += (item.stash.get(EVIDENCE, None) or item.stash[RIG].evidence()).items()


@pytest.fixture(scope="session")
def rigs(request):
    rigs = Rigs(request.session.items, request.config.stash.get(COVERAGE, None))
    yield rigs
    rigs.close()


@pytest.fixture
def rig(request, rigs):
    """The guest's keeper. The guards run when the scenario has ended."""
    item = request.node
    rig = rigs.get(_boot(item))
    rig.begin(_setting(item, "driver"))
    item.stash[RIG] = rig
    yield rig
    if not rig.guest.machine.alive:
        return
    try:
        rig.finish(item.config.getoption("scan_each") or rigs.is_last_on_guest(item)
                   or not rig.reusable)
    except Exception:
        # Lockdep and KASAN report only once, and a leak would be found again and again.
        item.stash[EVIDENCE] = rig.evidence()
        rigs.close()
        raise


@pytest.fixture
def guest(rig):
    """A guest with neither the fabric nor the driver loaded."""
    rig.drop_subnet()
    return rig.guest


@pytest.fixture
def card(request):
    """The model of new HCAs, if they are cards. Parametrize a scenario by this name to choose."""
    return request.config.getoption("card")


@pytest.fixture
def profile(request, card):
    """The profile of new HCAs. Parametrize a scenario by this name to choose its own."""
    return cards.MODELS[card].profile if card else request.config.getoption("profile") or "mlx4"


@pytest.fixture
def subnet(rig, profile, card):
    """The fabric and OpenSM. The driver is not loaded until there is a node."""
    return rig.subnet(profile, card)


@pytest.fixture
def nodes(request, subnet):
    """Those of a, b and c that the scenario asks for, started together to save time."""
    names = [name for name in NODES if name in request.fixturenames]
    return dict(zip(names, subnet.add_nodes(*names)))


@pytest.fixture
def a(nodes):
    return nodes["a"]


@pytest.fixture
def b(nodes):
    return nodes["b"]


@pytest.fixture
def c(nodes):
    return nodes["c"]


@pytest.fixture
def scratch(rig):
    """An empty directory in the guest, which every node sees."""
    path = rig.guest.run("mktemp -d").out.strip()
    yield path
    if rig.guest.machine.alive:
        rig.guest.run(f"rm -r {path}")


@pytest.fixture
def far_driver():
    """Parametrize a scenario by this name to choose another."""
    return "stock"


@pytest.fixture
def two_guests(request, rigs, profile, card, far_driver):
    """In place of rig and subnet. The guards run in both guests when the scenario has ended."""
    pair = rigs.get_pair(_boot(request.node))
    unharmed = False
    try:
        pair.begin(_setting(request.node, "driver"), far_driver, profile, card)
        yield pair
        if pair.alive:
            pair.finish()
            unharmed = True
    finally:
        for title, text in pair.evidence().items():
            request.node.add_report_section("teardown", title, text)
        if not unharmed:
            rigs.close()


@pytest.fixture
def near(two_guests):
    """Node a, in the guest that has the switch and the driver under test."""
    return two_guests.subnet.add_nodes("a")[0]


@pytest.fixture
def far(two_guests):
    """Node b, in the other guest."""
    return two_guests.add_far_node()
