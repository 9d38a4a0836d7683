# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
obj-m := ib_ipoib.o

# One line for each layer, from the top: calls go down this list, never up.
ib_ipoib-y := ipoib_main.o ipoib_lookup.o ipoib_neigh.o
ib_ipoib-y += ipoib_sysfs.o ipoib_netlink.o ipoib_child.o ipoib_ethtool.o ipoib_debugfs.o
ib_ipoib-y += ipoib_status.o
ib_ipoib-y += ipoib_netdev.o ipoib_vf.o ipoib_tx.o
ib_ipoib-y += ipoib_link.o ipoib_publish.o ipoib_multicast.o ipoib_group.o
ib_ipoib-y += ipoib_peer.o ipoib_dial.o ipoib_path.o ipoib_cm.o
ib_ipoib-y += ipoib_sa.o ipoib_query.o
ib_ipoib-y += ipoib_listen.o ipoib_inbound.o ipoib_cmid.o
ib_ipoib-y += ipoib_udqp.o ipoib_udhw.o ipoib_ah.o ipoib_ib.o ipoib_rc.o
ib_ipoib-y += ipoib_pmtu.o ipoib_hold.o ipoib_sendq.o ipoib_recvq.o
ib_ipoib-y += ipoib_segment.o ipoib_gather.o
ib_ipoib-y += ipoib_explain.o ipoib_cq.o ipoib_verbs.o
ib_ipoib-y += ipoib_table.o ipoib_task.o ipoib_journal.o ipoib_stats.o ipoib_params.o ipoib_trace.o

CFLAGS_ipoib_trace.o := -I$(src)

ipoib-version := $(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' '$(src)/dkms.conf')
CFLAGS_ipoib_main.o := -DIPOIB_VERSION='"$(ipoib-version)"'
CFLAGS_ipoib_ethtool.o := $(CFLAGS_ipoib_main.o)

# For ipoib_compat.h: $(call ipoib-probe,NAME,header,text) defines IPOIB_HAVE_NAME
# if the kernel's header has that text.
ipoib-probe = $(shell grep -qsF -e '$(3)' '$(srctree)/include/$(2)' && echo -DIPOIB_HAVE_$(1))
ipoib-have := $(call ipoib-probe,PAGE_POOL_HELPERS,net/page_pool/helpers.h,page_pool)
ipoib-have += $(call ipoib-probe,UNSIGNED_PATH_COUNT,rdma/ib_sa.h,unsigned int num_prs)
ipoib-have += $(call ipoib-probe,DIM_SAMPLE_BY_VALUE,linux/dim.h,struct dim_sample end_sample)
ipoib-have += $(call ipoib-probe,GRO_NODE,linux/netdevice.h,struct gro_node)
ipoib-have += $(call ipoib-probe,NEWLINK_PARAMS,net/rtnetlink.h,struct rtnl_newlink_params)
ipoib-have += $(call ipoib-probe,NETIF_GET_FLAGS,linux/netdevice.h,netif_get_flags)
ipoib-have += $(call ipoib-probe,SYSTEM_DFL_WQ,linux/workqueue.h,system_dfl_wq)
ipoib-have += $(call ipoib-probe,RDMA_DEV_NET,rdma/ib_verbs.h,*rdma_dev_net)
ccflags-y += $(ipoib-have)

# What would otherwise be pages of errors, or a module that does not load. kbuild also
# reads this file to clean, and then without the kernel's configuration.
ifdef CONFIG_MODULES
ipoib-stop = $(error ib_ipoib cannot be built for Linux $(KERNELRELEASE): $(strip $(1)))
ipoib-need = $(if $(CONFIG_$(1)),,$(call ipoib-stop,it lacks $(2) (CONFIG_$(1))))

$(call ipoib-need,INET,TCP/IP)
$(call ipoib-need,INFINIBAND,the InfiniBand core)
$(call ipoib-need,PAGE_POOL,the page pool that CONFIG_BPF_SYSCALL selects)

ifeq ($(call ipoib-probe,PATH_COUNT,rdma/ib_sa.h,int num_prs),)
$(call ipoib-stop,its RDMA interfaces are older than those of Linux 6.1)
endif
ifeq ($(CONFIG_INFINIBAND_IPOIB),y)
$(call ipoib-stop,its own IPoIB driver is built in and cannot be replaced \
	(CONFIG_INFINIBAND_IPOIB=y))
endif

# Vendor stacks replace ib_core and its structures, but not the kernel's headers.
ipoib-core = $(shell PATH="$$PATH:/usr/sbin:/sbin" \
	modinfo -b '$(INSTALL_MOD_PATH)/' -k '$(KERNELRELEASE)' -F $(1) ib_core 2>/dev/null)
ifeq ($(CONFIG_INFINIBAND)$(call ipoib-core,intree),m)
ifneq ($(call ipoib-core,filename),)
$(call ipoib-stop,its ib_core is $(call ipoib-core,filename) from a vendor RDMA stack \
	such as MLNX_OFED or DOCA and not the one that the kernel headers describe)
endif
endif
endif
