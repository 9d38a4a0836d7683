/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Messages that explain a failed SA request, for which ib_core reports only an errno. */
#ifndef IPOIB_EXPLAIN_H
#define IPOIB_EXPLAIN_H

#include <linux/types.h>

#define IPOIB_EXPLANATION_LEN	136

struct ipoib_group;

const char *ipoib_explain_sa_error(int err);
bool ipoib_group_refused(const struct ipoib_group *group);
bool ipoib_group_unanswered(const struct ipoib_group *group);
const char *ipoib_group_explain(const struct ipoib_group *group, char *why);
void ipoib_group_report_fault(struct ipoib_group *group);

#endif
