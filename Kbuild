# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
obj-m := ib_ipoib.o

# One line for each layer, from the top: calls go down this list, never up.
ib_ipoib-y := ipoib_main.o ipoib_lookup.o
ib_ipoib-y += ipoib_sysfs.o ipoib_netlink.o ipoib_child.o ipoib_ethtool.o ipoib_debugfs.o
ib_ipoib-y += ipoib_status.o
ib_ipoib-y += ipoib_netdev.o ipoib_vf.o ipoib_tx.o
ib_ipoib-y += ipoib_link.o ipoib_publish.o ipoib_multicast.o ipoib_group.o
ib_ipoib-y += ipoib_peer.o ipoib_dial.o ipoib_path.o ipoib_cm.o
ib_ipoib-y += ipoib_listen.o ipoib_inbound.o ipoib_cmid.o
ib_ipoib-y += ipoib_udqp.o ipoib_udhw.o ipoib_ah.o ipoib_ib.o ipoib_rc.o
ib_ipoib-y += ipoib_pmtu.o ipoib_hold.o ipoib_sendq.o ipoib_recvq.o
ib_ipoib-y += ipoib_segment.o ipoib_gather.o
ib_ipoib-y += ipoib_explain.o ipoib_cq.o ipoib_verbs.o
ib_ipoib-y += ipoib_table.o ipoib_task.o ipoib_journal.o ipoib_stats.o ipoib_params.o ipoib_trace.o

CFLAGS_ipoib_trace.o := -I$(src)

# For ipoib_compat.h: $(call ipoib-probe,NAME,header,text) defines IPOIB_HAVE_NAME
# if the kernel's header has that text.
ipoib-probe = $(shell grep -qsF -e '$(3)' '$(srctree)/include/$(2)' && echo -DIPOIB_HAVE_$(1))
ipoib-have := $(call ipoib-probe,PAGE_POOL_HELPERS,net/page_pool/helpers.h,page_pool)
ipoib-have += $(call ipoib-probe,UNSIGNED_PATH_COUNT,rdma/ib_sa.h,unsigned int num_prs)
ipoib-have += $(call ipoib-probe,DIM_SAMPLE_BY_VALUE,linux/dim.h,struct dim_sample end_sample)
ipoib-have += $(call ipoib-probe,GRO_NODE,linux/netdevice.h,struct gro_node)
ccflags-y += $(ipoib-have)
