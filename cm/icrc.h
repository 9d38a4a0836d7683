/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A connection whose two ends trust InfiniBand's own CRC leaves out TCP and UDP checksums. Its
 * frames say where the checksum belongs instead, so the receiving stack can still fill it in
 * if it forwards the packet. A frame that says nothing is checked as usual.
 */
#ifndef IPOIB_ICRC_H
#define IPOIB_ICRC_H

#include <linux/skbuff.h>

int ipoib_icrc_mark(struct sk_buff *skb);
bool ipoib_icrc_accept(struct sk_buff *skb);

#endif
