# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Kbuild describes the module. Every other target here belongs to the lab.

KDIR ?= /lib/modules/$(shell uname -r)/build
export INSTALL_MOD_PATH := $(or $(DESTDIR),$(INSTALL_MOD_PATH))

# The driver's folders are those beside this file that hold C.
FOLDERS := $(sort $(patsubst %/,%,$(dir $(wildcard */*.[ch]))))

# Debian's own interpreter is the one that sees Debian's pytest.
PYTHON := PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3
HARDWARE := $(CARD:%=--card=%) $(IOMMU:%=--iommu=%)
CHOICES := $(DRIVER:%=--driver=%) $(KERNEL:%=--kernel=%) $(PROFILE:%=--profile=%) $(HARDWARE)
PYTEST := $(PYTHON) -m pytest -v $(CHOICES) $(if $(BOOT_ARGS),--boot-args='$(BOOT_ARGS)') $(ARGS)
PYTEST_MANY := $(PYTHON) -m lab prepare && $(PYTEST) -n $(or $(WORKERS),2) --dist=loadgroup

# test-all: everything on the debug kernel, then the driver's scenarios on Debian's,
# which are several times faster, with one choice changed.
PROFILE_PARTS := test-all-tavor test-all-arbel test-all-mlx5 test-all-rdmavt test-all-generic
KERNEL_PARTS := test-all-6.1 test-all-6.12
CARD_PARTS := $(patsubst %,test-all-card-%,connectx5 connectx5-plain connectx3 arbel tavor)
OWN_PARTS := test-all-7.3 test-all-builds test-all-install test-all-diskless test-all-two-hosts
PARTS := test-all-debug $(PROFILE_PARTS) $(CARD_PARTS) $(KERNEL_PARTS) test-all-swiotlb \
	$(OWN_PARTS)
UNBOUND := not kernel and not boot_args
VARIED := tests/scenarios -m '$(UNBOUND)'

# check: those of tests/checks that are about the source, and one scenario on KUnit's guest.
QUICK := $(filter-out $(patsubst %,tests/checks/test_%.py,commands dkms packaging portability), \
	$(wildcard tests/checks/test_*.py))
SMOKE := 'tests/scenarios/system/test_kernels.py::test_smoke[debug]'
SOAK := $(if $(AGAINST),test_soak_beside[$(AGAINST)],test_soak[$(or $(CLOCK),icount)])

.NOTPARALLEL:
.PHONY: install uninstall deb rpm all-tools
.PHONY: modules clean help demo shell check test test-all $(PARTS) scenario kunit sparse lint \
	soak compare coverage bench bench-growth bench-faults guest-tools test-tools

modules: ## build ib_ipoib.ko [KDIR=kernel headers]
	@test -d '$(KDIR)' || { echo 'No kernel headers in $(KDIR): install them or set KDIR.' \
		'"make demo" needs none.' >&2; exit 1; }
	$(MAKE) -C '$(KDIR)' M='$(CURDIR)' modules

install: modules ## make modprobe load it in place of the stock driver [DESTDIR=root]
	@sh packaging/module install

uninstall: ## undo that, for every kernel
	@sh packaging/module uninstall

deb: ## build a DKMS package for Debian
	@sh packaging/build-deb

rpm: ## build a DKMS package for Enterprise Linux
	@sh packaging/build-rpm

clean: ## remove what "make" built; the lab's cache stays
	rm -rf -- *.o *.ko *.mod *.mod.c .*.o .*.cmd .*.o.d .tmp_* Module.symvers modules.order
	rm -f -- $(foreach folder,$(FOLDERS),$(folder)/*.o $(folder)/.*.cmd $(folder)/.*.o.d)
	rm -f -- ib-ipoib-dkms_*.deb ib-ipoib-dkms-*.rpm

demo: guest-tools ## boot a subnet in QEMU and send traffic between two nodes
	@$(PYTHON) -m lab demo $(CHOICES)

shell: guest-tools ## open a prompt in that subnet
	@$(PYTHON) -m lab shell $(CHOICES)

check: test-tools ## build, and run the linters, KUnit and a smoke test of both modes
	@$(PYTEST_MANY) $(QUICK) $(SMOKE)

test: test-tools ## run the linters, sparse, KUnit and the scenarios
	@$(PYTEST_MANY) -m 'not exhaustive'

test-all: $(PARTS) ## run the whole matrix, whose parts are listed below

test-all-debug: test-tools
	@$(PYTEST_MANY) --kernel=debug -m 'not apart'

# A scenario that chooses its own HCA would only repeat what it does in test-all-6.12.
$(PROFILE_PARTS): test-all-%: test-tools
	@$(PYTEST_MANY) tests/scenarios -m '$(UNBOUND) and not own_hca' --kernel=6.12 --profile=$*

$(CARD_PARTS): test-all-card-%: test-tools
	@$(PYTEST_MANY) tests/scenarios -m 'not apart' --kernel=6.12 --card=$* --iommu=strict

$(KERNEL_PARTS): test-all-%: test-tools
	@$(PYTEST_MANY) $(VARIED) --kernel=$*

# The largest rings need more than the default 64 MiB of bounce buffers.
test-all-swiotlb: test-tools
	@$(PYTEST_MANY) $(VARIED) --kernel=6.12 --boot-args=swiotlb=65536,force

test-all-7.3: test-tools
	@$(PYTEST) --kernel=7.3 -m 'apart or $(UNBOUND)' \
		$(patsubst %,tests/scenarios/%.py,system/test_kernels connected/test_connected \
			link/test_bonding link/test_children cards/test_accelerated)

test-all-builds: all-tools
	@$(PYTEST) tests/checks/test_portability.py

test-all-install: all-tools
	@$(PYTEST) -m apart tests/checks/test_packaging.py tests/checks/test_dkms.py \
		tests/scenarios/admin/test_install.py

test-all-diskless: all-tools
	@$(PYTEST) tests/scenarios/admin/test_diskless.py

test-all-two-hosts: test-tools
	@$(PYTEST) tests/scenarios/system/test_two_hosts.py

scenario: test-tools ## run the scenarios whose name contains NAME
	@$(PYTEST) tests/scenarios tests/selfcheck \
		-k '$(or $(NAME),$(error Say which: make scenario NAME=cable))'

soak: test-tools ## mix all faults at random [SEED=1] [MINUTES=5] [ACTIONS=] [CLOCK=icount|real]
	@$(PYTEST) 'tests/scenarios/system/test_soak.py::$(SOAK)' $(CPUS:%=--cpus=%) \
		--seed=$(or $(SEED),1) --minutes=$(or $(MINUTES),$(if $(ACTIONS),0,5)) \
		$(ACTIONS:%=--actions=%)

compare: guest-tools ## check that stock does no better under lasting faults [SEED=1] [STEPS=2000] [ROUND=]
	@$(PYTHON) -m lab.compare $(SEED:%=--seed=%) $(STEPS:%=--steps=%) $(ROUND:%=--round=%) \
		$(KERNEL:%=--kernel=%) $(HARDWARE) $(AGAINST:%=--against=%) $(CPUS:%=--cpus=%) \
		$(TRUST_ICRC:%=--trust-icrc=%)

coverage: test-tools ## measure the driver's line coverage; fails below 95%
	@$(PYTEST_MANY) tests/scenarios --kernel=debug -m 'not apart' --coverage=95

bench-faults: guest-tools ## time the recovery from each fault, beside the stock driver [NAME=]
	@$(PYTHON) -m bench.faults --name='$(NAME)' $(DRIVER:%=--driver=%)

kunit: test-tools ## run the KUnit suites
	@$(PYTEST) -rP tests/checks/test_kunit.py

sparse: test-tools ## build the modules with W=1 and sparse
	@$(PYTEST) tests/checks/test_build.py

lint: test-tools ## run checkpatch, flake8, mypy and shellcheck, and check the layers
	@$(PYTEST) tests/checks/test_lint.py tests/checks/test_layers.py

bench: guest-tools ## count instructions per packet, against the stock driver [TOP=30]
	@$(PYTHON) -m bench.cost $(TOP:%=--top=%) $(DRIVER:%=--driver=%) --name='$(NAME)' $(HARDWARE)

bench-growth: guest-tools ## measure with ten times the peers, and ten times the groups
	@$(PYTHON) -m bench.growth

guest-tools test-tools all-tools: %-tools:
	@sh tests/lab/install.sh $*

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' Makefile | expand -t 14
	@echo
	@echo 'Parts of test-all:'
	@printf '  %s\n' $(PARTS)
	@echo
	@echo 'For demo, shell, test and scenario:'
	@echo '  DRIVER=ours|stock  KERNEL=debug|6.1|6.12|7.3|/path/of/a/built/tree'
	@echo '  PROFILE=mlx4|tavor|arbel|mlx5|rdmavt|generic'
	@echo 'For those, and for soak, compare and bench:'
	@echo '  CARD=connectx5|connectx5-plain|connectx3|arbel|tavor  IOMMU=off|strict'
	@echo 'For soak and compare:'
	@echo '  AGAINST=stock|released  CPUS=number, and for compare TRUST_ICRC=off|on'
	@echo 'For test and scenario:'
	@echo '  BOOT_ARGS=kernel arguments  ARGS=pytest arguments'
