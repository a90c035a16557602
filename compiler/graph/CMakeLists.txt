neutronkit_room(graph STANDARD 20 SOURCES graph.cpp strided.cpp value.cpp)
