/* For a tier of four lanes: the byte shuffle that brings each set of lanes to the front. */
#define L0 0x03020100
#define L1 0x07060504
#define L2 0x0B0A0908
#define L3 0x0F0E0D0C
static const uint32_t packings[16][4] = {
    {0},  {L0},     {L1},     {L0, L1},     {L2},     {L0, L2},     {L1, L2},     {L0, L1, L2},
    {L3}, {L0, L3}, {L1, L3}, {L0, L1, L3}, {L2, L3}, {L0, L2, L3}, {L1, L2, L3}, {L0, L1, L2, L3}};
