/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Messages that explain a failed SA request, for which ib_core reports only an errno. */
#ifndef IPOIB_EXPLAIN_H
#define IPOIB_EXPLAIN_H

#include <rdma/ib_sa.h>

#include "lib/port.h"

#define IPOIB_EXPLANATION_LEN	136

const char *ipoib_explain_sa_error(int err);
void ipoib_explain_refusal(const union ib_gid *mgid, bool broadcast,
			   const struct ib_sa_mcmember_rec *known, const struct ipoib_port *port,
			   char *why);

#endif
