// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "compat.h"
#include "control/args.h"
#include "hca/hca.h"
#include "hca/mad.h"

#define MAX_DELAY_MS (3600 * MSEC_PER_SEC)

/* A key with no range takes text. */
static const struct {
	const char *name;
	s64 min, max, preset;
} keys[IBF_KEYS] = {
	[IBF_KEY_ACTION] = { "action" },
	[IBF_KEY_ATTRIBUTE] = { "attribute", 0, U16_MAX, IBF_MAD_ANY },
	[IBF_KEY_CARD] = { "card" },
	[IBF_KEY_COUNT] = { "count", IBF_FOREVER, INT_MAX, 1 },
	[IBF_KEY_CQN] = { "cqn", 1, INT_MAX },
	[IBF_KEY_DATA] = { "data" },
	[IBF_KEY_DELAY_MS] = { "delay_ms", 0, MAX_DELAY_MS },
	[IBF_KEY_DGID] = { "dgid" },
	[IBF_KEY_DLID] = { "dlid", 1, IBF_MULTICAST_LID - 1 },
	[IBF_KEY_ERRNO] = { "errno", 1, MAX_ERRNO, ENOMEM },
	[IBF_KEY_EVENT] = { "event", 0, IB_EVENT_GID_CHANGE },
	[IBF_KEY_FATAL] = { "fatal", 0, 1, 1 },
	[IBF_KEY_HCA] = { "hca" },
	[IBF_KEY_ID] = { "id", 0, INT_MAX },
	[IBF_KEY_LOUDLY] = { "loudly", 0, 1, 1 },
	[IBF_KEY_MATCH0] = { "match0" },
	[IBF_KEY_MATCH1] = { "match1" },
	[IBF_KEY_MATCH2] = { "match2" },
	[IBF_KEY_MATCH3] = { "match3" },
	[IBF_KEY_MAX_ENTRIES] = { "max_entries", 1, INT_MAX },
	[IBF_KEY_MAX_GROUPS] = { "max_groups", 0, U16_MAX },
	[IBF_KEY_MAX_SGE] = { "max_sge", 1, U8_MAX },
	[IBF_KEY_MAX_SRQ_SGE] = { "max_srq_sge", 0, U8_MAX },
	[IBF_KEY_METHOD] = { "method", 0, U8_MAX, IBF_MAD_ANY },
	[IBF_KEY_MGMT_CLASS] = { "mgmt_class", 0, U8_MAX, IBF_MAD_ANY },
	[IBF_KEY_MTU] = { "mtu", 256, SZ_4K, SZ_4K },
	[IBF_KEY_NAME] = { "name" },
	[IBF_KEY_ON] = { "on", 0, 1, 1 },
	[IBF_KEY_OPA_MTU] = { "opa_mtu", SZ_4K, IBF_MAX_MTU },
	[IBF_KEY_PATCH] = { "patch" },
	[IBF_KEY_PKEY] = { "pkey", 0, U16_MAX },
	[IBF_KEY_PLUGGED] = { "plugged", 0, 1, 1 },
	[IBF_KEY_PORT] = { "port", 1, IBF_HCA_PORTS },
	[IBF_KEY_PORTS] = { "ports", 1, IBF_HCA_PORTS, 1 },
	[IBF_KEY_POSITION] = { "position", 0, INT_MAX },
	[IBF_KEY_PROFILE] = { "profile" },
	[IBF_KEY_QKEY] = { "qkey", 0, U32_MAX },
	[IBF_KEY_QPN] = { "qpn", 0, IBF_24_BITS },
	[IBF_KEY_SGID] = { "sgid" },
	[IBF_KEY_SIZE] = { "size", SZ_4K, SZ_1G, SZ_16M },
	[IBF_KEY_SKIP] = { "skip", 0, INT_MAX },
	[IBF_KEY_SLID] = { "slid", 0, U16_MAX },
	[IBF_KEY_SMPS] = { "smps", 0, 1 },
	[IBF_KEY_SOURCE_QPN] = { "source_qpn", 0, IBF_24_BITS },
	[IBF_KEY_SRQN] = { "srqn", 1, INT_MAX },
	[IBF_KEY_STATE] = { "state" },
	[IBF_KEY_STATUS] = { "status", 1, U16_MAX },
};

static int parse_value(struct ibf_args *args, enum ibf_key key, char *value)
{
	s64 *number = &args->number[key];

	if (args->text[key])
		return -EINVAL;
	args->given |= BIT_ULL(key);
	args->text[key] = value;
	if (!keys[key].max)
		return 0;
	if (kstrtos64(value, 0, number))
		return -EINVAL;
	return *number < keys[key].min || *number > keys[key].max ? -ERANGE : 0;
}

static int parse_word(struct ibf_args *args, char *word)
{
	const char *name = strsep(&word, "=");

	for (int key = 0; word && key < IBF_KEYS; key++)
		if (!strcmp(keys[key].name, name))
			return parse_value(args, key, word);
	return -EINVAL;
}

/* Cuts words up in place. It may be NULL. */
int ibf_args_parse(struct ibf_args *args, char *words)
{
	int err = 0;

	BUILD_BUG_ON(ARRAY_SIZE(keys) > BITS_PER_TYPE(args->given));
	memset(args, 0, sizeof(*args));
	for (int key = 0; key < IBF_KEYS; key++)
		args->number[key] = keys[key].preset;
	while (words && !err) {
		char *word = strsep(&words, " ");

		if (*word)
			err = parse_word(args, word);
	}
	return err;
}

/* Decodes hexadecimal text, which may be NULL. Returns the number of bytes, or -EINVAL. */
int ibf_args_hex(const char *text, void *to, size_t room)
{
	size_t digits = text ? strlen(text) : 1;

	if (digits % 2 || digits / 2 > room || hex2bin(to, text, digits / 2))
		return -EINVAL;
	return digits / 2;
}
