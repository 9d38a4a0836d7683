/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How an interface stands, and why it has no carrier, for people. */
#ifndef IPOIB_STATUS_H
#define IPOIB_STATUS_H

struct ipoib_iface;
struct seq_file;

void ipoib_status_write(struct ipoib_iface *iface, struct seq_file *seq);

#endif
