#include "textflag.h"

// FLAG sets a bit of DX for each byte of X0 that ends a run. As signed numbers, those outside ASCII are below a space too.
#define FLAG \
	MOVO X3, X4; PCMPGTB X0, X4; \
	MOVO X1, X5; PCMPEQB X0, X5; \
	PCMPEQB X2, X0; \
	POR X4, X0; POR X5, X0; \
	PMOVMSKB X0, DX

DATA marks<>+0(SB)/8, $"\"\"\"\"\"\"\"\""
DATA marks<>+8(SB)/8, $"\"\"\"\"\"\"\"\""
DATA marks<>+16(SB)/8, $"\\\\\\\\\\\\\\\\"
DATA marks<>+24(SB)/8, $"\\\\\\\\\\\\\\\\"
DATA marks<>+32(SB)/8, $"        "
DATA marks<>+40(SB)/8, $"        "
GLOBL marks<>(SB), RODATA|NOPTR, $48

// func plainRun(src string, i int) int
TEXT ·plainRun(SB), NOSPLIT, $0-32
	MOVQ src_base+0(FP), SI
	MOVQ src_len+8(FP), BX
	MOVQ i+16(FP), AX
	MOVOU marks<>+0(SB), X1
	MOVOU marks<>+16(SB), X2
	MOVOU marks<>+32(SB), X3
	SUBQ $16, BX
	JLT short
	CMPQ AX, BX
	JGT last

block:
	MOVOU (SI)(AX*1), X0
	FLAG
	TESTL DX, DX
	JNE found
	ADDQ $16, AX
	CMPQ AX, BX
	JLE block

last:
	// The last sixteen bytes, without those before AX, and with a bit for the end.
	MOVOU (SI)(BX*1), X0
	FLAG
	ORL $0x10000, DX
	MOVQ AX, CX
	SUBQ BX, CX
	SHRL CX, DX

found:
	BSFL DX, DX
	ADDQ DX, AX
	MOVQ AX, ret+24(FP)
	RET

short:
	JMP ·plainWords(SB)
