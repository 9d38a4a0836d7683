/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Has the stack repeat the ARP and ND requests that it made while there was no carrier. */
#ifndef IPOIB_NEIGH_H
#define IPOIB_NEIGH_H

int ipoib_neigh_register(void);
void ipoib_neigh_unregister(void);

#endif
