/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Tracepoints. Documentation/reference.md describes them. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ipoib

#if !defined(IPOIB_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define IPOIB_TRACE_H

#include <linux/ethtool.h>
#include <linux/netdevice.h>
#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

#include "lib/stats.h"

TRACE_EVENT(ipoib_state,
	    TP_PROTO(const struct net_device *dev, const char *text),
	    TP_ARGS(dev, text),
	    TP_STRUCT__entry(__array(char, dev, IFNAMSIZ)
			     __dynamic_array(char, text, strlen(text) + 1)),
	    TP_fast_assign(memcpy(__entry->dev, dev->name, IFNAMSIZ);
			   memcpy(__get_str(text), text, strlen(text) + 1);),
	    TP_printk("dev=%s %s", __entry->dev, __get_str(text))
);

TRACE_EVENT(ipoib_count,
	    TP_PROTO(const struct net_device *dev, enum ipoib_counter counter),
	    TP_ARGS(dev, counter),
	    TP_STRUCT__entry(__array(char, dev, IFNAMSIZ)
			     __array(char, counter, ETH_GSTRING_LEN)),
	    TP_fast_assign(memcpy(__entry->dev, dev->name, IFNAMSIZ);
			   strscpy_pad(__entry->counter, ipoib_counter_name(counter),
				       ETH_GSTRING_LEN);),
	    TP_printk("dev=%s counter=%s", __entry->dev, __entry->counter)
);

DECLARE_EVENT_CLASS(ipoib_packet,
		    TP_PROTO(const struct net_device *dev, u32 qpn, bool connected,
			     unsigned int len),
		    TP_ARGS(dev, qpn, connected, len),
		    TP_STRUCT__entry(__array(char, dev, IFNAMSIZ)
				     __field(u32, qpn)
				     __field(bool, connected)
				     __field(unsigned int, len)),
		    TP_fast_assign(memcpy(__entry->dev, dev->name, IFNAMSIZ);
				   __entry->qpn = qpn;
				   __entry->connected = connected;
				   __entry->len = len;),
		    TP_printk("dev=%s qpn=%#x mode=%s len=%u", __entry->dev, __entry->qpn,
			      __entry->connected ? "connected" : "datagram", __entry->len)
);

DEFINE_EVENT(ipoib_packet, ipoib_send,
	     TP_PROTO(const struct net_device *dev, u32 qpn, bool connected, unsigned int len),
	     TP_ARGS(dev, qpn, connected, len)
);

DEFINE_EVENT(ipoib_packet, ipoib_receive,
	     TP_PROTO(const struct net_device *dev, u32 qpn, bool connected, unsigned int len),
	     TP_ARGS(dev, qpn, connected, len)
);

DECLARE_EVENT_CLASS(ipoib_batch,
		    TP_PROTO(const struct net_device *dev, const struct ib_qp *qp,
			     unsigned int requests, int status),
		    TP_ARGS(dev, qp, requests, status),
		    TP_STRUCT__entry(__array(char, dev, IFNAMSIZ)
				     __field(u32, qpn)
				     __field(unsigned int, requests)
				     __field(int, status)),
		    TP_fast_assign(memcpy(__entry->dev, dev->name, IFNAMSIZ);
				   __entry->qpn = qp->qp_num;
				   __entry->requests = requests;
				   __entry->status = status;),
		    TP_printk("dev=%s qpn=%#x requests=%u status=%d", __entry->dev, __entry->qpn,
			      __entry->requests, __entry->status)
);

DEFINE_EVENT(ipoib_batch, ipoib_post,
	     TP_PROTO(const struct net_device *dev, const struct ib_qp *qp, unsigned int requests,
		      int status),
	     TP_ARGS(dev, qp, requests, status)
);

DEFINE_EVENT(ipoib_batch, ipoib_complete,
	     TP_PROTO(const struct net_device *dev, const struct ib_qp *qp, unsigned int requests,
		      int status),
	     TP_ARGS(dev, qp, requests, status)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH lib
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
