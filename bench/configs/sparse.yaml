# Events that each have about eight of 300 optional keys.

sources:
  sparse:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [sparse]}
    table: events

tables:
  events:
    columns: {
      id: long, ts: datetime,
      s0: string, n0: long, r0: real, s1: string, n1: long, r1: real, s2: string, n2: long, r2: real, s3: string, n3: long, r3: real,
      s4: string, n4: long, r4: real, s5: string, n5: long, r5: real, s6: string, n6: long, r6: real, s7: string, n7: long, r7: real,
      s8: string, n8: long, r8: real, s9: string, n9: long, r9: real, s10: string, n10: long, r10: real, s11: string, n11: long, r11: real,
      s12: string, n12: long, r12: real, s13: string, n13: long, r13: real, s14: string, n14: long, r14: real, s15: string, n15: long, r15: real,
      s16: string, n16: long, r16: real, s17: string, n17: long, r17: real, s18: string, n18: long, r18: real, s19: string, n19: long, r19: real,
      s20: string, n20: long, r20: real, s21: string, n21: long, r21: real, s22: string, n22: long, r22: real, s23: string, n23: long, r23: real,
      s24: string, n24: long, r24: real, s25: string, n25: long, r25: real, s26: string, n26: long, r26: real, s27: string, n27: long, r27: real,
      s28: string, n28: long, r28: real, s29: string, n29: long, r29: real, s30: string, n30: long, r30: real, s31: string, n31: long, r31: real,
      s32: string, n32: long, r32: real, s33: string, n33: long, r33: real, s34: string, n34: long, r34: real, s35: string, n35: long, r35: real,
      s36: string, n36: long, r36: real, s37: string, n37: long, r37: real, s38: string, n38: long, r38: real, s39: string, n39: long, r39: real,
      s40: string, n40: long, r40: real, s41: string, n41: long, r41: real, s42: string, n42: long, r42: real, s43: string, n43: long, r43: real,
      s44: string, n44: long, r44: real, s45: string, n45: long, r45: real, s46: string, n46: long, r46: real, s47: string, n47: long, r47: real,
      s48: string, n48: long, r48: real, s49: string, n49: long, r49: real, s50: string, n50: long, r50: real, s51: string, n51: long, r51: real,
      s52: string, n52: long, r52: real, s53: string, n53: long, r53: real, s54: string, n54: long, r54: real, s55: string, n55: long, r55: real,
      s56: string, n56: long, r56: real, s57: string, n57: long, r57: real, s58: string, n58: long, r58: real, s59: string, n59: long, r59: real,
      s60: string, n60: long, r60: real, s61: string, n61: long, r61: real, s62: string, n62: long, r62: real, s63: string, n63: long, r63: real,
      s64: string, n64: long, r64: real, s65: string, n65: long, r65: real, s66: string, n66: long, r66: real, s67: string, n67: long, r67: real,
      s68: string, n68: long, r68: real, s69: string, n69: long, r69: real, s70: string, n70: long, r70: real, s71: string, n71: long, r71: real,
      s72: string, n72: long, r72: real, s73: string, n73: long, r73: real, s74: string, n74: long, r74: real, s75: string, n75: long, r75: real,
      s76: string, n76: long, r76: real, s77: string, n77: long, r77: real, s78: string, n78: long, r78: real, s79: string, n79: long, r79: real,
      s80: string, n80: long, r80: real, s81: string, n81: long, r81: real, s82: string, n82: long, r82: real, s83: string, n83: long, r83: real,
      s84: string, n84: long, r84: real, s85: string, n85: long, r85: real, s86: string, n86: long, r86: real, s87: string, n87: long, r87: real,
      s88: string, n88: long, r88: real, s89: string, n89: long, r89: real, s90: string, n90: long, r90: real, s91: string, n91: long, r91: real,
      s92: string, n92: long, r92: real, s93: string, n93: long, r93: real, s94: string, n94: long, r94: real, s95: string, n95: long, r95: real,
      s96: string, n96: long, r96: real, s97: string, n97: long, r97: real, s98: string, n98: long, r98: real, s99: string, n99: long, r99: real,
    }
