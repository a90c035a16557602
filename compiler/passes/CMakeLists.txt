neutronkit_room(passes STANDARD 20 USES graph SOURCES axis_order.cpp fusion.cpp layout.cpp)
